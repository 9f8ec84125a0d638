#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

namespace crowfly::client {

// Renews leases in the background: calls `tend` ten times in each lease, for as long as that returns true.
class Keeper {
 public:
  using Tend = std::function<bool(const std::stop_token&)>;

  // `tend` must not throw. An empty one is never called.
  explicit Keeper(Tend tend) : tend_(std::move(tend)) {}
  ~Keeper();

  // There is a new lease of this length to tend.
  void wake(std::chrono::milliseconds lease);

 private:
  void run();

  const Tend tend_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::chrono::milliseconds period_ = std::chrono::seconds(1);
  bool wanted_ = false;
  bool idle_ = false;
  std::thread thread_;
};

}  // namespace crowfly::client
