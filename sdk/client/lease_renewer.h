#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

namespace crowfly::client {

// Renews leases in the background: calls `renew_due` ten times in each lease, for as long as that returns true.
class LeaseRenewer {
 public:
  using Renew = std::function<bool(const std::stop_token&)>;

  // `renew_due` must not throw. An empty one is never called.
  explicit LeaseRenewer(Renew renew_due) : renew_due_(std::move(renew_due)) {}
  ~LeaseRenewer();

  // There is a new lease of this length to renew.
  void wake(std::chrono::milliseconds lease);

 private:
  void run();

  const Renew renew_due_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::chrono::milliseconds period_ = std::chrono::seconds(1);
  bool wanted_ = false;
  bool idle_ = false;
  std::thread thread_;
};

}  // namespace crowfly::client
