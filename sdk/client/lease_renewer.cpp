#include "sdk/client/lease_renewer.h"

#include <algorithm>

#include "platform/thread.h"

namespace crowfly::client {

LeaseRenewer::~LeaseRenewer() {
  stop_.request_stop();
  if (thread_.joinable()) thread_.join();
}

void LeaseRenewer::wake(std::chrono::milliseconds lease) {
  if (!renew_due_) return;
  const std::lock_guard lock(mutex_);
  const auto period = std::clamp(lease / 10, std::chrono::milliseconds(10), period_);
  wanted_ = true;
  if (idle_ || period < period_) changed_.notify_one();
  period_ = period;
  if (!thread_.joinable()) thread_ = platform::start_thread("crowfly-leases", [this] { run(); });
}

void LeaseRenewer::run() {
  const std::stop_token stop = stop_.get_token();
  std::unique_lock lock(mutex_);
  while (true) {
    idle_ = true;
    changed_.wait(lock, stop, [this] { return wanted_; });
    idle_ = false;
    const auto period = period_;
    changed_.wait_for(lock, stop, period, [&] { return period_ < period; });
    if (stop.stop_requested()) return;
    wanted_ = false;
    lock.unlock();
    const bool more = renew_due_(stop);
    lock.lock();
    wanted_ |= more;
  }
}

}  // namespace crowfly::client
