#include "sdk/client/keeper.h"

#include <algorithm>

#include "sdk/fabric/os/thread.h"

namespace crowfly::client {

Keeper::~Keeper() {
  stop_.request_stop();
  if (thread_.joinable()) thread_.join();
}

void Keeper::wake(std::chrono::milliseconds lease) {
  if (!tend_) return;
  const std::lock_guard lock(mutex_);
  const auto period = std::clamp(lease / 10, std::chrono::milliseconds(10), period_);
  wanted_ = true;
  if (idle_ || period < period_) changed_.notify_one();
  period_ = period;
  if (!thread_.joinable()) thread_ = fabric::start_thread("crowfly-leases", [this] { run(); });
}

void Keeper::run() {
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
    const bool more = tend_(stop);
    lock.lock();
    wanted_ |= more;
  }
}

}  // namespace crowfly::client
