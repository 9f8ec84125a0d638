#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <optional>
#include <utility>

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/nvme/handshake.h"

namespace crowfly::fabric {
namespace {

// Ids repeat after this many uses of a slot. They stay below 0xFFFF, which is reserved.
constexpr uint32_t kUsesPerSlot = 32;
constexpr uint16_t kAnaLogId = 1;  // On the admin queue, where a keep-alive has 0.

// Timeouts are counted in ticks, and the next tick is set only when poll() sees one. So however long the process is
// stopped, that counts as a single tick, and the target has time to deliver what it held back meanwhile.
class ControllerQueue final : public Queue {
 public:
  ControllerQueue(const Address& address, const ConnectOptions& options)
      : url_(address.url()),
        nsid_(address.nsid),
        options_(options),
        tick_(std::min(platform::Clock::duration(options.command_timeout) / 8,
                       platform::Clock::duration(options.keep_alive_timeout) / 4)),
        last_keep_alive_(platform::Clock::now()),
        association_(associate(address, options, connector_for(address), set_)),
        is_optimized_(association_.ana.state() == nvme::PathState::optimized) {
    slots_.resize(association_.limits.depth);
    for (uint32_t index = slots_.size(); index-- > 0;) free_slots_.push_back(index);
    set_next_tick(last_keep_alive_);
    if (!options_.on_connect) return;
    while_open_ = std::make_shared<const Controller>(association_.controller);
    options_.on_connect(url_, while_open_);
  }

  const Limits& limits() const override { return association_.limits; }
  const Controller& controller() const override { return association_.controller; }
  Health health() const override { return association_.health; }
  bool is_optimized() const override { return is_optimized_; }
  bool went_on_standby() const override { return is_leaving_; }
  int descriptor() const override { return set_.descriptor(); }
  const std::string& failure() const override { return failure_; }

  void submit(const Command& command) override {
    assert(is_well_formed(command, limits()) && !free_slots_.empty());
    const uint32_t index = free_slots_.back();
    free_slots_.pop_back();
    Slot& slot = slots_[index];
    slot = {.command = command, .uses = (slot.uses + 1) % kUsesPerSlot, .in_flight = true, .first_tick = ticks_};
    if (!failure_.empty()) return alarm_.set(platform::Clock::now());
    slot.is_declined = is_leaving_;
    if (is_leaving_) return;

    nvme::Capsule capsule = to_capsule(command);
    capsule.id = slot.uses * kMaxEntries + index;
    if (command.opcode != Opcode::deallocate) return association_.io->send(capsule, command.data);
    slot.range = {.nlb = command.deallocated_bytes / limits().block_bytes,
                  .slba = command.offset_bytes / limits().block_bytes};
    association_.io->send(capsule, nvme::bytes_of(slot.range));
  }

  bool divert_reads(void* tag) override {
    if (!failure_.empty()) return true;
    const auto is_meant = [&](const Slot& slot) {
      return slot.is_at_target() && slot.command.tag == tag && slot.command.opcode == Opcode::read;
    };
    for (uint32_t index = 0; index < slots_.size(); ++index) {
      if (is_meant(slots_[index]) && !association_.io->can_divert_read(index)) return false;
    }
    for (uint32_t index = 0; index < slots_.size(); ++index) {
      if (is_meant(slots_[index])) association_.io->divert_read(index);
    }
    return true;
  }

  void poll(std::vector<Completion>& completions) override {
    if (failure_.empty()) {
      try {
        advance();
      } catch (const Error& error) {
        hang_up(error.what());
      }
    }
    for (const Reply& reply : replies_) complete(reply, completions);
    replies_.clear();
    // Only once all are answered: a write left in doubt here could not be fenced while the path shows no label.
    if (is_leaving_ && failure_.empty() && std::ranges::none_of(slots_, &Slot::is_at_target)) {
      hang_up("this path went on standby, by its ANA state");
    }
    if (!failure_.empty()) abandon_all(completions);
  }

 private:
  struct Slot {
    bool is_at_target() const { return in_flight && !is_declined; }

    Command command;
    uint32_t uses = 0;
    bool in_flight = false;
    uint64_t first_tick = 0;
    nvme_dsm_range range{};  // A deallocation's data.
    bool is_declined = false;
  };

  void hang_up(const std::string& cause) {
    failure_ = url_ + ": " + cause;
    while_open_.reset();
    association_.io.reset();
    association_.admin.reset();
  }

  nvme::Capsule to_capsule(const Command& command) const {
    if (command.opcode == Opcode::flush) return {.opcode = nvme_cmd_flush, .nsid = nsid_};
    if (command.opcode == Opcode::deallocate) return {.opcode = nvme_cmd_dsm, .nsid = nsid_, .dword11 = NVME_DSMGMT_AD};
    return nvme::transfer_command(command.opcode == Opcode::read ? nvme_cmd_read : nvme_cmd_write, nsid_,
                                  command.offset_bytes / limits().block_bytes,
                                  command.data.size() / limits().block_bytes);
  }

  void advance() {
    if (options_.stop.stop_requested()) throw Error("cancelled");
    association_.io->poll(replies_);
    const auto now = platform::Clock::now();
    const bool tick_is_due = now >= next_tick_;
    // While I/O completes, the admin queue can wait for the tick, which saves a system call on every poll.
    if (replies_.empty() || tick_is_due) poll_admin();
    if (!tick_is_due) return;
    ++ticks_;
    set_next_tick(now);
    enforce_timeouts();
    keep_alive(now);
  }

  void set_next_tick(platform::Clock::time_point now) {
    next_tick_ = now + tick_;
    alarm_.set(next_tick_);
  }

  void poll_admin() {
    std::vector<Reply> replies;
    association_.admin->poll(replies);
    for (const Reply& reply : replies) {
      reply.response.id == kAnaLogId ? note_path_state(reply) : note_keep_alive(reply.response.status());
    }
  }

  void note_path_state(const Reply& reply) {
    is_reading_ana_log_ = false;
    if (reply.response.status() != 0 || !reply.refusal.empty()) return;
    is_optimized_ = association_.ana.state() == nvme::PathState::optimized;
    is_leaving_ |= association_.ana.state() == nvme::PathState::standby;
  }

  void note_keep_alive(nvme::Status status) {
    if (status != 0) throw Error("the target refused a keep-alive: " + nvme::describe(status));
    keep_alive_tick_.reset();
    if (options_.on_keep_alive) options_.on_keep_alive(url_, controller(), last_keep_alive_);
  }

  // Sent under load too, because SPDK counts nothing else as a sign of life.
  void keep_alive(platform::Clock::time_point now) {
    if (keep_alive_tick_ || now - last_keep_alive_ < options_.keep_alive_timeout / 4) return;
    last_keep_alive_ = now;
    keep_alive_tick_ = ticks_;
    association_.admin->send({.opcode = nvme_admin_keep_alive}, {});
    if (association_.ana.is_reported() && !std::exchange(is_reading_ana_log_, true)) {
      nvme::Capsule capsule = association_.ana.command();
      capsule.id = kAnaLogId;
      association_.admin->send(capsule, association_.ana.page());
    }
    poll_admin();
  }

  // The tick in which a command began was only partly its own, and is not counted.
  bool has_outlasted(uint64_t first_tick, std::chrono::milliseconds timeout) const {
    return tick_ * static_cast<int64_t>(ticks_ - first_tick - 1) >= timeout;
  }

  void enforce_timeouts() const {
    for (uint32_t index = 0; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      if (!slot.is_at_target() || !has_outlasted(slot.first_tick, options_.command_timeout)) continue;
      if (std::ranges::any_of(replies_, [&](const Reply& reply) { return slot_of(reply.response.id) == index; })) {
        continue;
      }
      throw Error(fmt::format("a {} timed out after {} ms", describe(slot.command), options_.command_timeout.count()));
    }
    if (keep_alive_tick_ && has_outlasted(*keep_alive_tick_, options_.keep_alive_timeout)) {
      throw Error(fmt::format("a keep-alive timed out after {} ms", options_.keep_alive_timeout.count()));
    }
  }

  void complete(const Reply& reply, std::vector<Completion>& completions) {
    const uint32_t index = slot_of(reply.response.id);
    const Command& command = slots_[index].command;
    const nvme::Status status = reply.response.status();
    if (nvme::means_standby(status)) {
      is_leaving_ = slots_[index].is_declined = true;
      return;
    }
    Completion& completion = completions.emplace_back(Completion{.tag = command.tag});
    if (status != 0 || !reply.refusal.empty()) {
      completion.outcome = status == NVME_SC_CAP_EXCEEDED ? Outcome::no_space : Outcome::failed;
      completion.cause = fmt::format("{}: a {} failed: {}", url_, describe(command),
                                     status != 0 ? nvme::describe(status) : reply.refusal);
    }
    release(index);
  }

  void abandon_all(std::vector<Completion>& completions) {
    for (uint32_t index = 0; index < slots_.size(); ++index) {
      if (!slots_[index].in_flight) continue;
      const Outcome outcome = slots_[index].is_declined ? Outcome::declined : Outcome::unknown;
      completions.push_back({.tag = slots_[index].command.tag, .outcome = outcome, .cause = failure_});
      release(index);
    }
    alarm_.cancel();
  }

  void release(uint32_t index) {
    slots_[index].in_flight = false;
    free_slots_.push_back(index);
  }

  const std::string url_;
  const uint32_t nsid_;
  const ConnectOptions options_;
  const platform::Clock::duration tick_;
  uint64_t ticks_ = 0;
  platform::Clock::time_point next_tick_;
  platform::Clock::time_point last_keep_alive_;
  std::optional<uint64_t> keep_alive_tick_;  // Set while a keep-alive is in flight.

  platform::PollSet set_;
  platform::Alarm alarm_;
  platform::Watch alarm_watch_{set_, alarm_.descriptor()};
  std::vector<Slot> slots_;  // Before the links, which may read their ranges until they close.
  Association association_;
  std::shared_ptr<const Controller> while_open_;  // After the links, to go before them.
  bool is_optimized_;
  bool is_reading_ana_log_ = false;
  bool is_leaving_ = false;  // The path is on standby, so nothing more is sent.

  std::vector<uint32_t> free_slots_;
  std::vector<Reply> replies_;
  std::string failure_;
};

}  // namespace

std::unique_ptr<Queue> connect_controller(const Address& address, const ConnectOptions& options) {
  for (const auto timeout : {options.connect_timeout, options.command_timeout, options.keep_alive_timeout}) {
    if (timeout.count() <= 0 || timeout > std::chrono::hours(24)) throw Error("a timeout must be from 1 ms to 24 h");
  }
  return std::make_unique<ControllerQueue>(address, options);
}

}  // namespace crowfly::fabric
