#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "protocol/data/messages.h"
#include "sdk/engine/error.h"
#include "sdk/engine/share.h"

namespace crowfly::engine {

class Worker;
struct Io;

// One controller of one device, kept open while this lives. It is never replaced by a reconnect, since a writer may
// use only the controllers that it has recorded. Any number of writers, on any threads, may share it.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(Worker& worker, protocol::Controller controller, uint64_t blocks, bool can_deallocate)
      : worker_(worker), controller_(std::move(controller)), blocks_(blocks), can_deallocate_(can_deallocate) {}

  const protocol::Controller& controller() const { return controller_; }
  bool broken() const { return broken_; }
  bool went_on_standby() const { return went_on_standby_; }  // Its path did, which broke it.
  // The device may have a better path now. The engine moves to that once this has been closed or let go.
  bool is_outdone() const { return is_outdone_; }

  // Closes the controller, as a writer must when its lease has ended. What is in flight on it fails, for every writer.
  void close();

  // Reads the label, to see whether the device answers and how long it takes. A failure closes the controller.
  void ping(Done done);
  // As the last ping found it. Nothing if that met the label while it was being written.
  std::optional<uint64_t> label_epoch() const {
    const uint64_t epoch = label_epoch_;
    return epoch == kNoEpoch ? std::nullopt : std::optional(epoch);
  }

  // Reads one block between the labels, which `choice` picks, to see whether the rest of the drive answers too.
  void sample(uint64_t choice, Done done);

  // Whole blocks of a reserved extent, for a writer that keeps its own checksums. `in_doubt` is set if they may land
  // after `done`.
  void write(uint64_t offset_bytes, std::span<const std::byte> blocks, const Share& share, std::atomic<bool>& in_doubt,
             Done done);
  // Of the writes that have ended. A ping shows that they went to the device's own drive.
  void flush(Done done, bool pings = true);
  // These two go ahead of the line, and may reach the label areas. They are for the gateway's journal.
  void write_first(uint64_t offset_bytes, std::span<const std::byte> blocks, std::atomic<bool>* in_doubt, Done done);
  void read_first(uint64_t offset_bytes, std::span<std::byte> blocks, Done done);

  // Tells the device that a reserved extent of under 4 GiB holds nothing. If that fails and the channel has broken, it
  // may yet happen.
  bool can_deallocate() const { return can_deallocate_; }
  void deallocate(const layout::Extent& extent, Done done);

 private:
  friend class Link;
  friend class BlobWriter;

  void send(Io io);

  static constexpr uint64_t kNoEpoch = UINT64_MAX;

  Worker& worker_;
  const protocol::Controller controller_;
  const uint64_t blocks_;  // Of the device.
  const bool can_deallocate_;
  std::atomic<bool> broken_ = false;
  std::atomic<bool> went_on_standby_ = false;
  std::atomic<bool> is_outdone_ = false;
  std::atomic<uint64_t> label_epoch_ = kNoEpoch;
};

}  // namespace crowfly::engine
