#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <stop_token>

#include "sdk/engine/engine.h"

namespace crowfly::sidecar::mount {

using layout::Instant;
using namespace std::chrono_literals;

inline Instant now() { return engine::boot_time(); }

// The most that the kernel reads or writes at once, and the size of every buffer.
inline constexpr size_t kBlockBytes = 1 << 20;

// This thread's memory for a request from the kernel: a page for its head, and then a block.
std::span<std::byte> request_buffer();

class Call;

// Stops the calls that have waited too long, or whose callers no longer want them. Any thread may call it.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::microseconds timeout) : timeout_(timeout) {}

  void check();  // Several times a second.
  void interrupt(const void* request);
  void stop_all();  // Later calls too.

 private:
  friend class Call;

  const std::chrono::microseconds timeout_;
  std::mutex mutex_;
  std::list<Call*> calls_;
  bool is_stopping_ = false;
};

// One request from the kernel, or one step of upkeep, on the thread that serves it.
class Call {
 public:
  // A change that is cut short loses data, so only the end of its caller interrupts it.
  enum class Kind { query, change };
  enum class Cause { none, interrupted, timed_out, stopping };

  Call(Watchdog& watchdog, Kind kind, pid_t thread = 0, const void* request = nullptr);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  pid_t thread() const { return thread_; }
  std::stop_token stop() const { return stop_.get_token(); }
  Cause cause() const { return cause_; }
  std::string explain(const std::exception& error) const;  // With why it was stopped, if it was.
  void note_progress() { progressed_at_ = now(); }

  // These throw Error once the call is stopped.
  std::unique_lock<std::timed_mutex> lock(std::timed_mutex& mutex) const;
  void pause() const;

  // While the result lives, a stop of this call stops work that outlasts it.
  auto pass_stop_to(std::stop_source& source) const {
    return std::stop_callback(stop(), [&source] { source.request_stop(); });
  }

  // A block to work in. In a write, it holds the caller's bytes.
  static std::span<std::byte> buffer() { return request_buffer().last(kBlockBytes); }

 private:
  friend class Watchdog;

  void end(Cause cause);

  Watchdog& watchdog_;
  const Kind kind_;
  const pid_t thread_;
  const void* const request_;
  const Instant began_at_ = now();
  std::atomic<Instant> progressed_at_{began_at_};
  std::atomic<Cause> cause_ = Cause::none;
  bool is_interrupted_ = false;  // Under the watchdog's lock.
  std::stop_source stop_;
  std::list<Call*>::iterator entry_;
};

}  // namespace crowfly::sidecar::mount
