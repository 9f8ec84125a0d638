#include "sdk/fabric/attached/attached_queue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <system_error>

#include "platform/descriptor.h"
#include "platform/fork.h"
#include "platform/thread.h"
#include "sdk/fabric/block/lane.h"
#include "sdk/fabric/command_rules.h"

namespace crowfly::fabric {
namespace {

constexpr uint32_t kDepth = 8;
constexpr uint32_t kTransferBytes = 128 << 10;
constexpr std::chrono::milliseconds kTick{250};

platform::Descriptor open_past_the_cache(const std::string& file) {
  const std::string what = "cannot open " + file;
  const platform::NoFork no_fork;
  platform::Descriptor opened(open(file.c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC | O_NOCTTY), what);
  opened.withhold();
  return opened;
}

struct Landing {
  alignas(4096) std::array<std::byte, kTransferBytes> bytes;
};

struct Slot {
  Command command;
  std::unique_ptr<Landing> landing;
  bool in_flight = false;
  bool is_diverted = false;
  int ticks = 0;  // As in a controller's queue, time for which this process did not run counts as one.
};

using Results = std::vector<std::pair<Slot*, int>>;

// All that the system calls touch. They may last until the kernel gives its controller up, so this can outlive its
// queue.
struct Reader {
  void read(const Command& command) {
    const ssize_t got =
        pread(file.get(), command.data.data(), command.data.size(), static_cast<off_t>(command.offset_bytes));
    const int code = got < 0 ? errno : got < std::ssize(command.data) ? ENODEV : 0;
    const std::lock_guard lock(mutex);
    if (finished.empty()) flag.raise();
    finished.emplace_back(static_cast<Slot*>(command.tag), code);
  }

  void collect(Results& results) {
    const std::lock_guard lock(mutex);
    results.swap(finished);
    if (!results.empty()) flag.lower();
  }

  platform::Descriptor file;
  std::array<Slot, kDepth> slots;
  std::mutex mutex;  // Guards the next two.
  Results finished;
  platform::Flag flag;
  Lane lane{{.name = "crowfly-read", .max_threads = kDepth},
            [this](std::span<const Command> one) { read(one.front()); }};
};

// A buffer cannot be taken back from a system call. So reads land in the queue's own memory, and are copied out by
// poll(), just before their checksums need them in the cache.
class AttachedQueue final : public Queue {
 public:
  AttachedQueue(const std::string& file, const ConnectOptions& options)
      : name_(file), options_(options), timeout_(options.connect_timeout) {
    reader_->file = open_past_the_cache(file);
    const off_t size = lseek(reader_->file.get(), 0, SEEK_END);
    if (size < 0) platform::throw_system_error("cannot read the size of " + file);
    limits_.capacity_bytes = size;
  }

  ~AttachedQueue() override {
    if (unfinished_ == 0) return;
    flag_watch_.reset();
    try {
      platform::start_thread("crowfly-close", [reader = std::move(reader_)]() mutable { reader.reset(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): then this thread has waited.
    }
  }

  const Limits& limits() const override { return limits_; }
  const Controller& controller() const override { return controller_; }
  int descriptor() const override { return set_.descriptor(); }
  const std::string& failure() const override { return failure_; }

  void submit(const Command& command) override {
    assert(command.opcode == Opcode::read && is_well_formed(command, limits_));
    Slot& slot = *std::ranges::find(reader_->slots, false, &Slot::in_flight);
    if (!slot.landing) slot.landing = std::make_unique_for_overwrite<Landing>();
    slot = {.command = command, .landing = std::move(slot.landing), .in_flight = true};
    if (!failure_.empty()) return alarm_.set(platform::Clock::now());
    unsent_.push_back(
        {Opcode::read, command.offset_bytes, std::span(slot.landing->bytes).first(command.data.size()), &slot});
  }

  bool divert_reads(void* tag) override {
    for (Slot& slot : reader_->slots) slot.is_diverted |= slot.command.tag == tag;
    return true;
  }

  void poll(std::vector<Completion>& completions) override {
    send();
    reader_->collect(collected_);
    unfinished_ -= collected_.size();
    for (const auto& [slot, code] : collected_) {
      if (failure_.empty()) complete(*slot, code, completions);
    }
    collected_.clear();
    if (failure_.empty()) enforce_timeouts();
    if (failure_.empty()) return;
    for (Slot& slot : reader_->slots) {
      if (std::exchange(slot.in_flight, false)) completions.push_back({slot.command.tag, Outcome::unknown, failure_});
    }
    alarm_.cancel();
  }

 private:
  void send() {
    try {
      if (!unsent_.empty()) reader_->lane.add(unsent_);
      unfinished_ += unsent_.size();
    } catch (const std::system_error& error) {
      failure_ = name_ + ": cannot start a thread: " + error.what();
    }
    unsent_.clear();
  }

  void complete(Slot& slot, int code, std::vector<Completion>& completions) {
    const Command& command = slot.command;
    timeout_ = options_.command_timeout;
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

  void enforce_timeouts() {
    if (options_.stop.stop_requested()) failure_ = name_ + ": cancelled";
    const auto now = platform::Clock::now();
    if (next_tick_ ? now < *next_tick_ : unfinished_ == 0) return;
    for (Slot& slot : reader_->slots) {
      if (!slot.in_flight || kTick * slot.ticks++ < timeout_) continue;
      failure_ = fmt::format("{}: a {} timed out after {} ms", name_, describe(slot.command), timeout_.count());
    }
    next_tick_ = unfinished_ > 0 ? std::optional(now + kTick) : std::nullopt;
    next_tick_ ? alarm_.set(*next_tick_) : alarm_.cancel();
  }

  const std::string name_;
  const ConnectOptions options_;
  std::chrono::milliseconds timeout_;
  Limits limits_{.block_bytes = 4096, .max_transfer_bytes = kTransferBytes, .depth = kDepth};
  const Controller controller_;
  std::string failure_;
  std::vector<Command> unsent_;
  Results collected_;
  size_t unfinished_ = 0;  // In the reader.
  std::optional<platform::Clock::time_point> next_tick_;

  std::shared_ptr<Reader> reader_ = std::make_shared<Reader>();
  platform::PollSet set_;
  platform::Alarm alarm_;
  platform::Watch alarm_watch_{set_, alarm_.descriptor()};
  std::optional<platform::Watch> flag_watch_{std::in_place, set_, reader_->flag.descriptor()};
};

}  // namespace

std::unique_ptr<Queue> open_attached_queue(const std::string& file, const ConnectOptions& options) {
  return std::make_unique<AttachedQueue>(file, options);
}

}  // namespace crowfly::fabric
