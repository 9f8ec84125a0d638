#include "sdk/fabric/block/block_queue.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <system_error>

#include "sdk/fabric/block/device_file.h"
#include "sdk/fabric/block/lane.h"
#include "sdk/fabric/command_rules.h"

namespace crowfly::fabric {
namespace {

constexpr uint32_t kMaxDepth = 1024;

// Reads that the page cache can serve run inside poll(). All else runs in a lane of its own kind, so none waits behind
// another. One thread writes, since file systems serialize buffered writes to a file anyway. One thread syncs, since
// the kernel reports a lost write to only one of several concurrent syncs.
class BlockQueue final : public Queue {
 public:
  BlockQueue(const Address& address, const ConnectOptions& options)
      : url_(address.url()),
        file_(std::make_shared<DeviceFile>(address.file)),
        limits_{.capacity_bytes = file_->size_bytes() / file_->block_bytes() * file_->block_bytes(),
                .block_bytes = file_->block_bytes(),
                .max_transfer_bytes = kMaxTransferBytes,
                .depth = std::min(options.depth, kMaxDepth),
                .can_deallocate = true} {
    if (4096 % limits_.block_bytes != 0) {
      throw Error(fmt::format("the device has blocks of {} bytes; format it with 512 to 4096", limits_.block_bytes));
    }
  }

  const Limits& limits() const override { return limits_; }
  const Controller& controller() const override { return controller_; }
  std::shared_ptr<const DeviceFile> file() const override { return file_; }
  int descriptor() const override { return flag_.descriptor(); }
  const std::string& failure() const override { return failure_; }

  void submit(const Command& command) override {
    assert(is_well_formed(command, limits_) && reads_.size() + in_lanes_ < limits_.depth);
    if (!doom_.empty()) {
      doomed_.push_back(command.tag);
      const std::lock_guard lock(mutex_);
      set_flag(true);
    } else if (command.opcode == Opcode::flush) {
      flushes_.push_back(command);
    } else if (command.offset_bytes > limits_.capacity_bytes ||
               bytes_covered(command) > limits_.capacity_bytes - command.offset_bytes) {
      refused_.push_back(failed(command, "it lies beyond the end of the device"));
    } else if (command.opcode != Opcode::read) {
      writes_.push_back(command);
    } else {
      reads_.push_back(command);
    }
  }

  void poll(std::vector<Completion>& completions) override {
    hand_over(writes_, write_lane_);
    hand_over(flushes_, sync_lane_);
    read_cached(completions);
    hand_over(slow_reads_, read_lane_);
    std::ranges::move(refused_, std::back_inserter(completions));
    refused_.clear();
    collect(completions);
    if (!doom_.empty()) abandon_all(completions);
  }

 private:
  struct Result {
    Command command;
    int code = 0;
  };

  Completion failed(const Command& command, std::string_view cause, Outcome outcome = Outcome::failed) const {
    return {command.tag, outcome, fmt::format("{}: a {} failed: {}", url_, describe(command), cause)};
  }

  void hand_over(std::vector<Command>& commands, Lane& lane) {
    if (commands.empty()) return;
    try {
      lane.add(commands);
      in_lanes_ += commands.size();
    } catch (const std::system_error& error) {
      const std::string cause = std::string("cannot start a thread: ") + error.what();
      for (const Command& command : commands) refused_.push_back(failed(command, cause));
    }
    commands.clear();
  }

  void read_cached(std::vector<Completion>& completions) {
    for (size_t bytes = 0; !reads_.empty() && bytes < kBytesPerPoll; reads_.pop_front()) {
      const Command& command = reads_.front();
      if (file_->read_cached(command.offset_bytes, command.data) == 0) {
        bytes += command.data.size();
        completions.push_back({.tag = command.tag});
      } else {
        slow_reads_.push_back(command);
      }
    }
  }

  void collect(std::vector<Completion>& completions) {
    {
      const std::lock_guard lock(mutex_);
      collected_.swap(finished_);
      set_flag(!reads_.empty());
    }
    in_lanes_ -= collected_.size();
    for (const auto& [command, code] : collected_) {
      if (doom_.empty() && code != 0 && command.opcode == Opcode::flush) {
        doom_ = failed(command, std::generic_category().message(code)).cause + "; earlier writes may be lost";
      }
      if (!doom_.empty()) {
        doomed_.push_back(command.tag);
      } else if (code == 0) {
        completions.push_back({.tag = command.tag});
      } else {
        completions.push_back(failed(command, std::generic_category().message(code),
                                     means_no_space(code) ? Outcome::no_space : Outcome::failed));
      }
    }
    collected_.clear();
  }

  // The queue breaks only once no lane has a buffer, because all its commands must complete at that moment.
  void abandon_all(std::vector<Completion>& completions) {
    for (const Command& command : reads_) doomed_.push_back(command.tag);
    reads_.clear();
    if (in_lanes_ > 0) return;
    failure_ = doom_;
    for (void* tag : doomed_) completions.push_back({tag, Outcome::unknown, failure_});
    doomed_.clear();
  }

  // Runs on a lane's thread.
  void execute(std::span<const Command> batch) {
    std::vector<Result> results;
    results.reserve(batch.size());
    const int sync_code = batch.front().opcode == Opcode::flush ? file_->sync() : 0;
    for (const Command& command : batch) {
      int code = sync_code;
      if (command.opcode == Opcode::read) code = file_->read(command.offset_bytes, command.data);
      if (command.opcode == Opcode::write) {
        code = file_->write(command.offset_bytes, command.data);
        file_->write_behind(command.offset_bytes, command.data.size());
      }
      if (command.opcode == Opcode::deallocate)
        code = file_->deallocate(command.offset_bytes, command.deallocated_bytes);
      results.push_back({command, code});
    }
    const std::lock_guard lock(mutex_);
    finished_.insert(finished_.end(), results.begin(), results.end());
    set_flag(true);
  }

  // Requires the lock.
  void set_flag(bool raised) {
    if (raised == std::exchange(flag_is_raised_, raised)) return;
    raised ? flag_.raise() : flag_.lower();
  }

  const std::string url_;
  const std::shared_ptr<const DeviceFile> file_;
  const Limits limits_;
  const Controller controller_;

  std::deque<Command> reads_;
  std::vector<Command> slow_reads_;
  std::vector<Command> writes_;
  std::vector<Command> flushes_;
  std::vector<Completion> refused_;
  std::vector<Result> collected_;
  size_t in_lanes_ = 0;
  std::string doom_;           // Becomes failure_ when the lanes are empty.
  std::vector<void*> doomed_;  // Tags that wait for that.
  std::string failure_;

  std::mutex mutex_;  // Guards the next three.
  std::vector<Result> finished_;
  platform::Flag flag_;
  bool flag_is_raised_ = false;

  const Lane::Work work_ = [this](std::span<const Command> batch) { execute(batch); };
  Lane read_lane_{{.name = "crowfly-read", .max_threads = 4}, work_};
  Lane write_lane_{{.name = "crowfly-write", .batch_bytes = kMaxTransferBytes}, work_};
  Lane sync_lane_{{.name = "crowfly-sync"}, work_};  // Flushes have no bytes, so all that wait share one sync.
};

}  // namespace

std::unique_ptr<Queue> open_block_queue(const Address& address, const ConnectOptions& options) {
  return std::make_unique<BlockQueue>(address, options);
}

}  // namespace crowfly::fabric
