#pragma once

#include <chrono>
#include <stop_token>

#include "crowfly/error.h"
#include "layout/lease.h"

namespace crowfly::client {

// Time as leases and retries see it. Any thread may call it.
class Clock {
 public:
  virtual ~Clock() = default;

  virtual layout::Instant now() const;
  // Returns early on a stop.
  virtual void sleep(std::chrono::milliseconds duration, const std::stop_token& stop);
};

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(ErrorKind::cancelled, "cancelled");
}

}  // namespace crowfly::client
