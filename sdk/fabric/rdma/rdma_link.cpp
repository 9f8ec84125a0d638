#include "sdk/fabric/rdma/rdma_link.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/rdma/connection.h"
#include "sdk/fabric/rdma/pinner.h"

namespace crowfly::fabric {
namespace {

using namespace rdma;

// The target reads and writes each command's buffer in place, through a key that lasts only as long as the command.
class RdmaLink final : public Link {
 public:
  RdmaLink(const LinkRequest& request, PollSet& set)
      : connection_(request),
        message_region_(made(library().reg_mr(connection_.domain(), messages_.data(),
                                              request.entries * sizeof(Messages), IBV_ACCESS_LOCAL_WRITE),
                             "cannot register a queue's messages")),
        pinner_(connection_.domain()),
        completion_watch_(set, connection_.completion_descriptor()),
        event_watch_(set, connection_.event_descriptor()),
        turn_watch_(set, pinner_.descriptor()) {
    for (size_t index = 0; index < request.entries; ++index) post_receive(index);
    slots_ = std::vector<Slot>(connection_.establish(request) - 1);
  }

  // The queue pair goes before the keys do.
  ~RdmaLink() override { connection_.close(); }

  uint32_t entries() const override { return slots_.size() + 1; }

  uint32_t max_transfer_bytes() const override {
    return std::bit_floor(std::clamp<uint64_t>(pinner_.budget_bytes() / 3, 4096, kMaxTransferBytes));
  }

  std::string advice() const override {
    if (pinner_.budget_bytes() >= slots_.size() * kMaxTransferBytes) return {};
    return fmt::format("this process can keep only {} KiB in flight over RDMA; for more speed, {}",
                       pinner_.budget_bytes() >> 10, kMemlockRemedy);
  }

  void send(const nvme::Capsule& capsule, std::span<std::byte> data) override { held_.push_back({capsule, data}); }

  void poll(std::vector<Reply>& replies) override {
    connection_.rearm();
    std::array<ibv_wc, 32> room;
    bool was_idle = true;
    for (auto taken = connection_.take_completions(room); !taken.empty(); taken = connection_.take_completions(room)) {
      for (const ibv_wc& completion : taken) on_completion(completion, replies);
      was_idle = false;
    }
    if (was_idle) connection_.check_still_connected();
    while (!held_.empty() && try_start(held_.front(), replies)) held_.pop_front();
  }

 private:
  // A slot's command, and unrelated to it, room for any one response.
  struct Messages {
    nvme::Capsule capsule;
    nvme::Response response;
  };

  struct Held {
    nvme::Capsule capsule;
    std::span<std::byte> data;
  };

  // A response can overtake the completion of its command's send. The slot is free only after both.
  struct Slot {
    uint16_t id = 0;
    bool in_flight = false;
    bool is_sending = false;
    nvme::Response response;
    std::optional<Pin> pin;
  };

  template <class Message>
  ibv_sge place_of(Message& message) const {
    return {reinterpret_cast<uintptr_t>(&message), sizeof message, message_region_->lkey};
  }

  void post_receive(size_t index) { connection_.post_receive(index, place_of(messages_[index].response)); }

  // False if the command must wait for locked memory.
  bool try_start(const Held& command, std::vector<Reply>& replies) {
    const uint32_t index = slot_of(command.capsule.id);
    Slot& slot = slots_[index];
    nvme::Capsule& capsule = messages_[index].capsule = command.capsule;
    capsule.sgl.type = nvme::SglType::keyed;
    if (!command.data.empty()) {
      try {
        std::optional<Pin> pin = pinner_.try_pin(command.data, !capsule.sends_data());
        if (!pin) return false;
        slot.pin.emplace(std::move(*pin));
      } catch (const Error& error) {
        replies.push_back({.response = {.id = capsule.id}, .refusal = error.what()});
        return true;
      }
      capsule.sgl.address = reinterpret_cast<uintptr_t>(command.data.data());
      capsule.sgl.length = command.data.size();
      capsule.sgl.key = slot.pin->remote_key();
    }
    slot.id = capsule.id;
    slot.in_flight = slot.is_sending = true;
    connection_.post_send(index, place_of(capsule));
    return true;
  }

  void on_completion(const ibv_wc& completion, std::vector<Reply>& replies) {
    if (completion.status != IBV_WC_SUCCESS) {
      connection_.check_still_connected();
      throw Error(std::string("the connection was lost: ") + library().wc_status_str(completion.status));
    }
    Slot& slot = completion.opcode == IBV_WC_SEND ? on_sent(completion) : on_received(completion);
    if (slot.in_flight || slot.is_sending) return;
    slot.pin.reset();
    replies.push_back({.response = slot.response});
  }

  Slot& on_sent(const ibv_wc& completion) {
    Slot& slot = slots_[completion.wr_id];
    slot.is_sending = false;
    return slot;
  }

  Slot& on_received(const ibv_wc& completion) {
    if (completion.opcode != IBV_WC_RECV || completion.byte_len != sizeof(nvme::Response)) {
      throw Error("the target broke the NVMe/RDMA protocol: a malformed response");
    }
    const nvme::Response response = messages_[completion.wr_id].response;
    post_receive(completion.wr_id);
    Slot& slot = slot_in_flight(slots_, response.id);
    slot.in_flight = false;
    slot.response = response;
    return slot;
  }

  // In pages of their own, since on older kernels a forked child lacks every page that is registered.
  alignas(4096) std::array<Messages, kMaxEntries> messages_;
  static_assert(sizeof messages_ % 4096 == 0);
  Connection connection_;
  Region message_region_;
  Pinner pinner_;
  Watch completion_watch_;
  Watch event_watch_;
  Watch turn_watch_;
  std::vector<Slot> slots_;
  std::deque<Held> held_;
};

}  // namespace

std::unique_ptr<Link> connect_rdma_link(const LinkRequest& request, PollSet& set) {
  return std::make_unique<RdmaLink>(request, set);
}

}  // namespace crowfly::fabric
