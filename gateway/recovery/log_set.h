#pragma once

#include <atomic>
#include <deque>

#include "gateway/recovery/anchor_writer.h"
#include "gateway/recovery/replies.h"

namespace crowfly::gateway {

// Logs on different devices, each of which gets the same frames. It stays alive while any of its writes is in flight.
class LogSet : public std::enable_shared_from_this<LogSet> {
 public:
  LogSet(const OpenedLogs& opened, const AnchorWriter::Channels& channels, uint64_t resync_count,
         std::set<layout::DeviceId> last_resorts);

  const std::set<layout::DeviceId>& devices() const { return devices_; }
  const std::set<layout::DeviceId>& last_resorts() const { return last_resorts_; }  // Shunned when it was opened.
  uint64_t blocks() const { return blocks_; }
  uint64_t used_blocks() const { return used_blocks_; }
  bool is_usable(uint64_t resync_count) const;
  uint64_t highest_fence() const { return highest_fence_; }  // That it has read.

  // So that a thin device cannot run out of room for them, and a Flush has no blocks to allocate.
  void fill_with_zeroes(const engine::Share& share, Replies& replies);
  // A log succeeds if it has the frame, flushed, and its device's fence was then still `term`. One thread may call it,
  // and not again after a failure. Requires that the frame fits.
  void append(uint64_t term, std::string_view records, Replies& replies);
  void end_append(bool is_stored);

  bool is_idle() const { return in_flight_ == 0; }
  std::vector<JournalLog> logs() const;  // With what each has used so far.
  std::vector<UsedLog> usage() const;

 private:
  struct Log {
    JournalLog stored;
    std::shared_ptr<engine::Channel> channel;
    std::atomic<bool> in_doubt = false;
    std::atomic<uint64_t> sound_blocks = 0;
  };

  engine::Done counted(engine::Done done);
  void check_fence(Log& log, uint64_t term, engine::Done done);

  const layout::ClusterId cluster_;
  const uint64_t resync_count_;
  const std::set<layout::DeviceId> last_resorts_;
  std::deque<Log> logs_;
  std::set<layout::DeviceId> devices_;
  uint64_t blocks_ = UINT64_MAX;
  std::atomic<uint64_t> given_blocks_ = 0;
  std::atomic<uint64_t> used_blocks_ = 0;
  std::atomic<uint64_t> highest_fence_ = 0;
  std::atomic<int> in_flight_ = 0;
};

}  // namespace crowfly::gateway
