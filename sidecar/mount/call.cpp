#include "sidecar/mount/call.h"

#include <thread>

#include "sdk/client/clock.h"
#include "sdk/engine/aligned_bytes.h"
#include "sidecar/mount/processes.h"

namespace crowfly::sidecar::mount {
namespace {

// Programs do not expect EINTR from a file, and some get harmless signals all the time. So a call gives way to one only
// when it is stuck.
constexpr auto kUninterruptedTime = 1s;
constexpr auto kStopCheckTime = 20ms;

}  // namespace

std::span<std::byte> request_buffer() {
  constexpr size_t kBytes = 4096 + kBlockBytes;
  thread_local const engine::AlignedBytes bytes = engine::aligned_bytes(kBytes);
  return {bytes.get(), kBytes};
}

void Watchdog::check() {
  const std::lock_guard lock(mutex_);
  for (Call* call : calls_) {
    const Instant stuck_for = now() - call->progressed_at_.load();
    if (call->cause_ != Call::Cause::none || now() - call->began_at_ < kUninterruptedTime) continue;
    // While every thread is busy, none reads the kernel's interrupts. So this asks after the caller as well.
    const bool gives_way = call->is_interrupted_ && call->kind_ == Call::Kind::query && stuck_for > kUninterruptedTime;
    if (gives_way || has_fatal_signal(call->thread_)) {
      call->end(Call::Cause::interrupted);
    } else if (stuck_for > timeout_) {
      call->end(Call::Cause::timed_out);
    }
  }
}

void Watchdog::interrupt(const void* request) {
  const std::lock_guard lock(mutex_);
  for (Call* call : calls_) call->is_interrupted_ |= call->request_ == request;
}

void Watchdog::stop_all() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  for (Call* call : calls_) call->end(Call::Cause::stopping);
}

Call::Call(Watchdog& watchdog, Kind kind, pid_t thread, const void* request)
    : watchdog_(watchdog), kind_(kind), thread_(thread), request_(request) {
  const std::lock_guard guard(watchdog_.mutex_);
  entry_ = watchdog_.calls_.insert(watchdog_.calls_.end(), this);
  if (watchdog_.is_stopping_) end(Cause::stopping);
}

Call::~Call() {
  const std::lock_guard guard(watchdog_.mutex_);
  watchdog_.calls_.erase(entry_);
}

void Call::end(Cause cause) {
  cause_ = cause;
  stop_.request_stop();
}

std::string Call::explain(const std::exception& error) const {
  switch (cause_) {
    case Cause::timed_out:
      return std::string("the gateway or a device did not answer within --mount-timeout: ") + error.what();
    case Cause::interrupted:
      return "a signal ended its caller";
    case Cause::stopping:
      return "the sidecar is stopping";
    default:
      return error.what();
  }
}

std::unique_lock<std::timed_mutex> Call::lock(std::timed_mutex& mutex) const {
  std::unique_lock held(mutex, std::try_to_lock);
  // By the system's clock, since ThreadSanitizer does not know the call that waits by the other.
  while (!held && !held.try_lock_until(std::chrono::system_clock::now() + kStopCheckTime))
    client::throw_if_stopped(stop());
  return held;
}

void Call::pause() const {
  client::throw_if_stopped(stop());
  std::this_thread::sleep_for(2ms);
}

}  // namespace crowfly::sidecar::mount
