#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>

#include "crowfly/config.h"

namespace crowfly::client {

// What a client counts and logs. Any thread may use it.
class Diagnostics {
 public:
  explicit Diagnostics(std::function<void(LogLevel, std::string_view)> log) : log_(std::move(log)) {}

  void log(LogLevel level, std::string_view message) noexcept {
    if (!log_) return;
    const std::lock_guard lock(mutex_);
    try {
      log_(level, message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a failed log has nowhere to be reported.
    }
  }

  std::atomic<uint64_t> direct_read_bytes = 0;
  std::atomic<uint64_t> direct_write_bytes = 0;
  std::atomic<uint64_t> gateway_read_bytes = 0;
  std::atomic<uint64_t> gateway_write_bytes = 0;
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> retries = 0;
  std::atomic<uint64_t> layouts_fetched = 0;
  std::atomic<uint64_t> layouts_reused = 0;
  std::atomic<uint64_t> renewals = 0;
  std::atomic<uint64_t> holds = 0;

 private:
  std::mutex mutex_;
  const std::function<void(LogLevel, std::string_view)> log_;
};

}  // namespace crowfly::client
