#include "sdk/fabric/attached/attached_queue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <system_error>

#include "sdk/fabric/block/lane.h"
#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/os/descriptor.h"
#include "sdk/fabric/os/fork.h"

namespace crowfly::fabric {
namespace {

constexpr uint32_t kDepth = 8;
constexpr uint32_t kTransferBytes = 128 << 10;

Descriptor open_past_the_cache(const std::string& file) {
  const std::string what = "cannot open " + file;
  const NoFork no_fork;
  Descriptor opened(open(file.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC | O_NOCTTY), what);
  opened.withhold();
  return opened;
}

// A buffer cannot be taken back from a system call, which may last until the kernel gives its controller up. So reads
// land in the queue's own memory, and are copied out by poll(), just before their checksums need them in the cache.
class AttachedQueue final : public Queue {
 public:
  explicit AttachedQueue(const std::string& file) : name_(file), file_(open_past_the_cache(file)) {
    const off_t size = lseek(file_.get(), 0, SEEK_END);
    if (size < 0) throw_system_error("cannot read the size of " + file);
    limits_.capacity_bytes = size;
  }

  const Limits& limits() const override { return limits_; }
  const Controller& controller() const override { return controller_; }
  int descriptor() const override { return flag_.descriptor(); }
  const std::string& failure() const override { return failure_; }

  void submit(const Command& command) override {
    assert(command.opcode == Opcode::read && is_well_formed(command, limits_));
    Slot& slot = *std::ranges::find(slots_, false, &Slot::in_flight);
    if (!slot.landing) slot.landing = std::make_unique_for_overwrite<Landing>();
    slot.command = command;
    slot.in_flight = true;
    slot.is_diverted = false;
    if (!failure_.empty()) return flag_.raise();
    unsent_.push_back(
        {Opcode::read, command.offset_bytes, std::span(slot.landing->bytes).first(command.data.size()), &slot});
  }

  bool divert_reads(void* tag) override {
    for (Slot& slot : slots_) slot.is_diverted |= slot.command.tag == tag;
    return true;
  }

  void poll(std::vector<Completion>& completions) override {
    try {
      if (!unsent_.empty()) lane_.add(unsent_);
    } catch (const std::system_error& error) {
      failure_ = name_ + ": cannot start a thread: " + error.what();
    }
    unsent_.clear();
    {
      const std::lock_guard lock(mutex_);
      collected_.swap(finished_);
      if (!collected_.empty() || !failure_.empty()) flag_.lower();
    }
    for (const auto& [slot, code] : collected_) {
      if (failure_.empty()) complete(*slot, code, completions);
    }
    collected_.clear();
    if (failure_.empty()) return;
    for (Slot& slot : slots_) {
      if (std::exchange(slot.in_flight, false)) completions.push_back({slot.command.tag, Outcome::unknown, failure_});
    }
  }

 private:
  struct Landing {
    alignas(4096) std::array<std::byte, kTransferBytes> bytes;
  };
  struct Slot {
    Command command;
    std::unique_ptr<Landing> landing;
    bool in_flight = false;
    bool is_diverted = false;
  };

  void complete(Slot& slot, int code, std::vector<Completion>& completions) {
    const Command& command = slot.command;
    if (code == 0) {
      if (!slot.is_diverted) std::memcpy(command.data.data(), slot.landing->bytes.data(), command.data.size());
      completions.push_back({.tag = command.tag});
    } else {
      std::string cause =
          fmt::format("{}: a {} failed: {}", name_, describe(command), std::generic_category().message(code));
      // These two are the kernel's words for a media error. Any other says nothing of the drive.
      if (code != ENODATA && code != EILSEQ) {
        failure_ = std::move(cause);
        return;
      }
      completions.push_back({command.tag, Outcome::failed, std::move(cause)});
    }
    slot.in_flight = false;
  }

  // Runs on a lane's thread.
  void read(const Command& command) {
    const ssize_t got =
        pread(file_.get(), command.data.data(), command.data.size(), static_cast<off_t>(command.offset_bytes));
    const int code = got < 0 ? errno : got < std::ssize(command.data) ? ENODEV : 0;
    const std::lock_guard lock(mutex_);
    if (finished_.empty()) flag_.raise();
    finished_.emplace_back(static_cast<Slot*>(command.tag), code);
  }

  const std::string name_;
  const Descriptor file_;
  Limits limits_{.block_bytes = 4096, .max_transfer_bytes = kTransferBytes, .depth = kDepth};
  const Controller controller_;
  std::string failure_;
  std::array<Slot, kDepth> slots_;
  std::vector<Command> unsent_;
  std::vector<std::pair<Slot*, int>> collected_;

  std::mutex mutex_;  // Guards the next two.
  std::vector<std::pair<Slot*, int>> finished_;
  Flag flag_;

  Lane lane_{{.name = "crowfly-read", .max_threads = kDepth},
             [this](std::span<const Command> one) { read(one.front()); }};
};

}  // namespace

std::unique_ptr<Queue> open_attached_queue(const std::string& file) { return std::make_unique<AttachedQueue>(file); }

}  // namespace crowfly::fabric
