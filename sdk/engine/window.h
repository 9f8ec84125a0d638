#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace crowfly::engine {

// How many bytes one link may have in flight. It keeps commands far from their timeout, so that when many clients meet
// at one device, their bytes wait in their own memory and not at the device.
class Window {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kLeastBytes = 128 << 10;
  static constexpr size_t kFirstBytes = 1 << 20;
  static constexpr size_t kMostBytes = 64 << 20;

  explicit Window(Clock::duration command_timeout) : most_latency_(command_timeout / 16) {}

  size_t bytes() const { return bytes_; }
  // In proportion to the limit too, for a target that takes one command from each connection in turn.
  size_t command_bytes() const {
    const size_t bytes = std::min({bytes_, kFirstBytes, limit() / 8});
    return bytes < kLeastBytes ? kLeastBytes / 2 : bytes / kLeastBytes * kLeastBytes;
  }

  // Allows only so much more than the device moves in the time that an idle one may take. So a link alone still fills
  // the device, and links that meet there get rates in proportion to their limits. 0 for none; or kLeastBytes or more.
  void limit_queue(size_t bytes) { queue_bytes_ = bytes; }

  // Whether one more command may go. Requires that it is at most command_bytes().
  bool admits(size_t in_flight, size_t more, Clock::time_point now) {
    // A checkpoint begins on every node at once, and what was right for the last is no guide.
    if (in_flight == 0 && now - last_completed_ > kForgottenAfter) bytes_ = std::min(bytes_, kFirstBytes);
    was_full_ = in_flight + more > bytes_;
    return !was_full_ && in_flight + more <= limit();
  }

  void completed(size_t bytes, Clock::time_point sent_at, Clock::time_point now) {
    last_completed_ = now;
    counted_bytes_ += bytes;
    if (now - counted_since_ >= kRateInterval) {
      bytes_per_trip_ = counted_bytes_ / static_cast<size_t>((now - counted_since_) / kLongestIdleTrip);
      counted_bytes_ = 0;
      counted_since_ = now;
    }
    if (now - sent_at < most_latency_ / 2) {
      if (was_full_) bytes_ = std::min(kMostBytes, bytes_ + bytes);
    } else if (now - sent_at > most_latency_ && sent_at >= shrunk_at_) {
      bytes_ = std::max(kLeastBytes, bytes_ / 2 / kLeastBytes * kLeastBytes);
      shrunk_at_ = now;
    }
  }

 private:
  static constexpr std::chrono::seconds kForgottenAfter{1};
  static constexpr std::chrono::milliseconds kLongestIdleTrip{2};
  static constexpr std::chrono::milliseconds kRateInterval{20};

  size_t limit() const { return queue_bytes_ == 0 ? kMostBytes : queue_bytes_ + bytes_per_trip_; }

  const Clock::duration most_latency_;
  size_t bytes_ = kFirstBytes;
  bool was_full_ = false;
  size_t queue_bytes_ = 0;
  size_t bytes_per_trip_ = 0;
  size_t counted_bytes_ = 0;
  Clock::time_point counted_since_;
  Clock::time_point last_completed_;
  Clock::time_point shrunk_at_;  // What was sent before says nothing of the smaller window.
};

}  // namespace crowfly::engine
