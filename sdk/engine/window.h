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
  size_t command_bytes() const { return std::min(bytes_, kFirstBytes) / kLeastBytes * kLeastBytes; }

  // Whether one more command may go. Requires that it is at most command_bytes().
  bool admits(size_t in_flight, size_t more, Clock::time_point now) {
    // A checkpoint begins on every node at once, and what was right for the last is no guide.
    if (in_flight == 0 && now - last_completed_ > kForgottenAfter) bytes_ = std::min(bytes_, kFirstBytes);
    was_full_ = in_flight + more > bytes_;
    return !was_full_;
  }

  void completed(size_t bytes, Clock::time_point sent_at, Clock::time_point now) {
    last_completed_ = now;
    if (now - sent_at < most_latency_ / 2) {
      if (was_full_) bytes_ = std::min(kMostBytes, bytes_ + bytes);
    } else if (now - sent_at > most_latency_ && sent_at >= shrunk_at_) {
      bytes_ = std::max(kLeastBytes, bytes_ / 2 / kLeastBytes * kLeastBytes);
      shrunk_at_ = now;
    }
  }

 private:
  static constexpr std::chrono::seconds kForgottenAfter{1};

  const Clock::duration most_latency_;
  size_t bytes_ = kFirstBytes;
  bool was_full_ = false;
  Clock::time_point last_completed_;
  Clock::time_point shrunk_at_;  // What was sent before says nothing of the smaller window.
};

}  // namespace crowfly::engine
