#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/nvme/link.h"
#include "sdk/fabric/rdma/connection.h"
#include "sdk/fabric/rdma/lasting_keys.h"
#include "sdk/fabric/rdma/pinner.h"
#include "sdk/fabric/rdma/staging.h"

namespace crowfly::fabric {
namespace {

using namespace rdma;

constexpr size_t kMostCells = 16;

// The target reads and writes a large command's buffer in place. Unless the caller has registered that, the key lasts
// only as long as the command.
class RdmaLink final : public Link {
 public:
  RdmaLink(const LinkRequest& request, platform::PollSet& set)
      : connection_(request),
        message_region_(made(library().reg_mr(connection_.domain(), messages_.data(),
                                              request.entries * sizeof(Messages), IBV_ACCESS_LOCAL_WRITE),
                             "cannot register a queue's messages")),
        pinner_(connection_.domain()),
        staging_(connection_.domain(), pinner_,
                 request.queue_id == 0 ? 0 : std::min<size_t>(kMostCells, request.entries)),
        lasting_keys_(connection_.shared_domain(), pinner_),
        in_capsule_bytes_(request.in_capsule_bytes),
        completion_watch_(set, connection_.completion_descriptor()),
        event_watch_(set, connection_.event_descriptor()),
        turn_watch_(set, pinner_.descriptor()) {
    for (size_t index = 0; index < request.entries; ++index) add_receive(index);
    connection_.post();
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
    return fmt::format("this process can keep only {} KiB in flight over RDMA, with a smaller pool; for more speed, {}",
                       pinner_.budget_bytes() >> 10, kMemlockRemedy);
  }

  void send(const nvme::Capsule& capsule, std::span<std::byte> data) override { held_.push_back({capsule, data}); }

  bool can_divert_read(uint32_t index) const override { return slots_[index].cell != nullptr; }
  void divert_read(uint32_t index) override { slots_[index].destination = {}; }

  void poll(std::vector<Reply>& replies) override {
    connection_.rearm();
    std::array<ibv_wc, 32> room;
    bool was_idle = true;
    for (auto taken = connection_.take_completions(room); !taken.empty(); taken = connection_.take_completions(room)) {
      for (const ibv_wc& completion : taken) on_completion(completion, replies);
      was_idle = false;
    }
    if (was_idle) connection_.check_still_connected();
    auto first_held = held_.begin();
    while (first_held != held_.end() && try_start(*first_held, replies)) ++first_held;
    held_.erase(held_.begin(), first_held);
    connection_.post();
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
    // In place of a pin.
    std::shared_ptr<const ibv_mr> lasting_key;
    std::byte* cell = nullptr;
    std::span<std::byte> destination;
  };

  template <class Message>
  ibv_sge place_of(Message& message) const {
    return {reinterpret_cast<uintptr_t>(&message), sizeof message, message_region_->lkey};
  }

  void add_receive(size_t index) { connection_.add_receive(index, place_of(messages_[index].response)); }

  // False if the command must wait for locked memory.
  bool try_start(const Held& command, std::vector<Reply>& replies) {
    const uint32_t index = slot_of(command.capsule.id);
    Slot& slot = slots_[index];
    nvme::Capsule& capsule = messages_[index].capsule = command.capsule;
    capsule.sgl.type = nvme::SglType::keyed;
    ibv_sge inside{};
    // A Connect must have a key, and its link has no use for a pool.
    const bool may_stage = !command.data.empty() && capsule.opcode != nvme_admin_fabrics;
    slot.cell = may_stage ? staging_.take(command.data.size()) : nullptr;
    const bool was_in_line = std::exchange(is_in_line_, false);
    if (slot.cell != nullptr) {
      if (was_in_line) pinner_.withdraw();
      inside = stage(command.data, slot, capsule);
    } else if (!command.data.empty()) {
      slot.lasting_key = lasting_keys_.find(command.data);
      if (slot.lasting_key) {
        if (was_in_line) pinner_.withdraw();
        capsule.sgl.key = slot.lasting_key->rkey;
      } else {
        try {
          std::optional<Pin> pin = pinner_.try_pin(command.data, !capsule.sends_data());
          is_in_line_ = !pin;
          if (!pin) return false;
          capsule.sgl.key = slot.pin.emplace(std::move(*pin)).remote_key();
        } catch (const Error& error) {
          replies.push_back({.response = {.id = capsule.id}, .refusal = error.what()});
          return true;
        }
      }
      capsule.sgl.address = reinterpret_cast<uintptr_t>(command.data.data());
      capsule.sgl.length = command.data.size();
    }
    slot.id = capsule.id;
    slot.in_flight = slot.is_sending = true;
    connection_.add_send(index, place_of(capsule), inside);
    return true;
  }

  // Returns what goes inside the capsule, which spares the target a round trip to fetch it.
  ibv_sge stage(std::span<std::byte> data, Slot& slot, nvme::Capsule& capsule) const {
    const auto address = reinterpret_cast<uintptr_t>(slot.cell);
    capsule.sgl.length = data.size();
    slot.destination = capsule.sends_data() ? std::span<std::byte>() : data;
    if (capsule.sends_data()) std::memcpy(slot.cell, data.data(), data.size());
    if (capsule.sends_data() && data.size() <= in_capsule_bytes_) {
      capsule.sgl.type = nvme::SglType::in_capsule;
      return {address, static_cast<uint32_t>(data.size()), staging_.local_key()};
    }
    capsule.sgl.address = address;
    capsule.sgl.key = staging_.remote_key();
    return {};
  }

  void on_completion(const ibv_wc& completion, std::vector<Reply>& replies) {
    if (completion.status != IBV_WC_SUCCESS) {
      connection_.check_still_connected();
      throw Error(std::string("the connection was lost: ") + library().wc_status_str(completion.status));
    }
    Slot& slot = completion.opcode == IBV_WC_SEND ? on_sent(completion) : on_received(completion);
    if (slot.in_flight || slot.is_sending) return;
    slot.pin.reset();
    slot.lasting_key.reset();
    if (slot.cell != nullptr) {
      if (slot.response.status() == 0) std::copy_n(slot.cell, slot.destination.size(), slot.destination.data());
      staging_.give_back(std::exchange(slot.cell, nullptr));
    }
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
    add_receive(completion.wr_id);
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
  Staging staging_;
  LastingKeys lasting_keys_;
  const uint32_t in_capsule_bytes_;
  platform::Watch completion_watch_;
  platform::Watch event_watch_;
  platform::Watch turn_watch_;
  std::vector<Slot> slots_;
  std::vector<Held> held_;
  bool is_in_line_ = false;  // The first of them waits for locked memory.
};

}  // namespace

std::unique_ptr<Link> connect_rdma_link(const LinkRequest& request, platform::PollSet& set) {
  return std::make_unique<RdmaLink>(request, set);
}

}  // namespace crowfly::fabric
