#include "sdk/client/transfer/prefetched.h"

#include <algorithm>

#include "crowfly/error.h"
#include "layout/layout.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::client {
namespace {

constexpr uint64_t kMaxWindowBytes = 4 << 20;
constexpr uint64_t kLeastWindowBytes = layout::kChunkBytes;  // As they are charged, which bounds their number.
constexpr uint64_t kLeastUnfollowedBytes = 256 << 10;
constexpr uint64_t kLeastStreakReads = 3;  // Two are often a header and all that it describes.

uint64_t charge_for(uint64_t bytes) { return std::max(bytes, kLeastWindowBytes); }

}  // namespace

class Prefetched::Window {
 public:
  // Takes over a charge that has been claimed.
  Window(std::atomic<uint64_t>& room, uint64_t offset, uint64_t bytes) : room_(room), offset_(offset), bytes_(bytes) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    read_.reset();
    room_ += charge_for(bytes_);
  }

  uint64_t offset() const { return offset_; }

  void start(const Start& start) {
    memory_ = engine::aligned_bytes(bytes_);
    read_ = start({offset_, {memory_.get(), bytes_}}, stop_.get_token());
  }

  // Only for a caller who asks: over RDMA a stop can cost a controller that others are using.
  void stop() { stop_.request_stop(); }

  bool is_idle() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && (!read_ || read_->is_idle());
  }

  bool has_failed() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && !read_ && !has_arrived_;
  }

  bool fill(const ReadRange& range) {
    if (!arrives()) return false;
    std::copy_n(&memory_[range.offset - offset_], range.buffer.size(), range.buffer.data());
    return true;
  }

 private:
  bool arrives() try {
    const std::lock_guard lock(mutex_);
    if (const auto read = std::move(read_)) {
      read->finish();
      has_arrived_ = true;
    }
    return has_arrived_;
  } catch (const Error&) {
    return false;
  }

  std::atomic<uint64_t>& room_;
  const uint64_t offset_;
  const uint64_t bytes_;
  std::stop_source stop_;
  engine::AlignedBytes memory_;
  std::mutex mutex_;
  std::unique_ptr<Operation> read_;
  bool has_arrived_ = false;
};

bool Prefetched::Hit::fill() const { return window->fill(range); }

void Prefetched::Hit::stop() const { window->stop(); }

Prefetched::~Prefetched() {
  for (const auto& [end, entry] : entries_) {
    if (entry.request > 0) entry.window->stop();
  }
}

// Gives up the oldest window that an earlier request left unread, and that is not still being fetched.
bool Prefetched::evict_before(uint64_t request) {
  auto oldest = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->second.request >= request || !entry->second.window->is_idle()) continue;
    oldest = entry;
    request = entry->second.request;
  }
  if (oldest == entries_.end()) return false;
  entries_.erase(oldest);
  return true;
}

// Returns how many of the bytes it found room for.
uint64_t Prefetched::claim(uint64_t bytes, uint64_t request) {
  while (room_ < charge_for(bytes) && evict_before(request)) continue;
  for (uint64_t room = room_; room >= kLeastWindowBytes;) {
    const uint64_t granted = bytes <= room ? bytes : room / kLeastWindowBytes * kLeastWindowBytes;
    if (room_.compare_exchange_weak(room, room - charge_for(granted))) return granted;
  }
  return 0;
}

// Returns how far it came.
uint64_t Prefetched::cover(uint64_t offset, uint64_t end, uint64_t request) {
  while (offset < end) {
    const auto next = entries_.upper_bound(offset);
    const uint64_t next_start = next == entries_.end() ? end : next->second.window->offset();
    if (next_start <= offset && next->second.window->has_failed()) {
      entries_.erase(next);
      continue;
    }
    if (next_start <= offset) {
      next->second.request = std::max(next->second.request, request);
      offset = next->first;
      continue;
    }
    const uint64_t window_end = std::min({end, next_start, layout::round_up(offset + 1, kMaxWindowBytes)});
    const uint64_t bytes = claim(window_end - offset, request);
    if (bytes == 0) break;
    const auto window = std::make_shared<Window>(room_, offset, bytes);
    window->start(start_);
    offset += bytes;
    entries_.emplace(offset, Entry{window, request});
  }
  return std::min(offset, end);
}

uint64_t Prefetched::add(uint64_t offset, uint64_t length) {
  const std::lock_guard lock(mutex_);
  return cover(offset, offset + length, ++requests_) - offset;
}

void Prefetched::follow(uint64_t offset, uint64_t length, uint64_t object_bytes) {
  const std::lock_guard lock(mutex_);
  if (offset != streak_end_) {
    std::erase_if(entries_,
                  [](const auto& entry) { return entry.second.request == 0 && entry.second.window->is_idle(); });
    streak_start_ = offset;
    streak_reads_ = guessed_end_ = 0;
  }
  streak_end_ = offset + length;
  if (++streak_reads_ < kLeastStreakReads || length == 0 || length >= kLeastUnfollowedBytes) return;
  const uint64_t ahead = std::clamp(2 * (streak_end_ - streak_start_), kLeastWindowBytes, kMaxWindowBytes);
  if (guessed_end_ >= streak_end_ + ahead / 2) return;
  const uint64_t end = std::min(object_bytes, layout::round_up(streak_end_ + ahead, layout::kChunkBytes));
  guessed_end_ = cover(std::max(offset, guessed_end_), end, /*request=*/0);
}

void Prefetched::take(ReadRange range, std::vector<Hit>& hits, std::vector<ReadRange>& misses) {
  const auto split = [&range](uint64_t end) {
    const ReadRange first{range.offset, range.buffer.first(std::min(range.buffer.size(), end - range.offset))};
    range = {range.offset + first.buffer.size(), range.buffer.subspan(first.buffer.size())};
    return first;
  };
  const std::lock_guard lock(mutex_);
  while (!range.buffer.empty()) {
    const auto next = entries_.upper_bound(range.offset);
    if (next == entries_.end()) return misses.push_back(range);
    const std::shared_ptr<Window>& window = next->second.window;
    if (range.offset < window->offset()) {
      misses.push_back(split(window->offset()));
    } else {
      hits.push_back({window, split(next->first)});
      if (range.offset == next->first) entries_.erase(next);
    }
  }
}

}  // namespace crowfly::client
