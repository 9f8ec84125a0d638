#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "sdk/fabric/tcp/pdu.h"
#include "target/controllers.h"
#include "target/flusher.h"
#include "target/pacer.h"
#include "target/stream.h"

namespace crowfly::target {

namespace tcp = fabric::tcp;

// One NVMe/TCP connection, which is one queue. Its commands, but for Flushes, run in order on the thread that serves
// it.
class Connection {
 public:
  Connection(platform::Descriptor socket, Controllers& controllers, Pacer& pacer);

  // Returns when the connection has ended and left its controller. The result is why, if that is worth reporting.
  std::string serve();

  // Any thread may call these.
  void cut() { stream_.cut(); }
  bool awaits_connect() const { return awaits_connect_ && !stream_.is_cut(); }

 private:
  // A write whose data has been asked for. The data goes to the file as it comes, so a write holds no buffer.
  struct PendingWrite {
    nvme::Capsule capsule;
    uint32_t received_bytes = 0;
    nvme::Status status = 0;
  };

  void initialize();
  void serve_pdu();
  template <class Pdu>
  Pdu rest_of(const tcp::Header& header);
  uint32_t skip_to_data(const tcp::Header& header);
  std::span<std::byte> buffer(size_t bytes);

  void on_command(const tcp::CommandPdu& pdu);
  void on_connect(const nvme::Capsule& capsule, std::span<const std::byte> data);
  void on_admin_command(const nvme::Capsule& capsule);
  void on_io_command(const nvme::Capsule& capsule, std::span<const std::byte> data);
  nvme::Status check_transfer(const nvme::Capsule& capsule, size_t in_capsule_bytes) const;
  nvme::Status manage_data_set(const nvme::Capsule& capsule, std::span<const std::byte> data);
  void on_flush(const nvme::Capsule& capsule);
  void answer_ended_flushes();
  void answer_flushes_until_input();
  void on_read(const nvme::Capsule& capsule);
  void on_write(const nvme::Capsule& capsule, std::span<const std::byte> data);
  void on_host_data(const tcp::TransferPdu& pdu);
  void finish_write(const nvme::Capsule& capsule, nvme::Status status);

  Volume& volume() const { return *controller_->volume; }
  uint64_t offset_of(const nvme::Capsule& capsule) const { return capsule.first_block() * volume().block_bytes(); }
  void pace(size_t bytes);
  void begin_data(uint16_t command_id, uint32_t bytes);
  void end_data(uint16_t command_id);
  void respond(uint16_t command_id, Answer answer);

  Stream stream_;
  Controllers& controllers_;
  Pacer& pacer_;
  size_t unpaced_bytes_ = 0;
  std::atomic<bool> awaits_connect_ = true;
  uint8_t host_alignment_ = 0;
  Controller* controller_ = nullptr;
  nvme::Capsule connect_;  // The command that made this queue.
  uint16_t queue_head_ = 0;
  std::map<uint16_t, PendingWrite> pending_writes_;  // By command id, which is also the transfer's tag.
  std::vector<std::byte> buffer_;
  std::optional<Flusher> flusher_;
};

}  // namespace crowfly::target
