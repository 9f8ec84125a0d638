#include "sdk/client/clock.h"

#include <condition_variable>
#include <mutex>

#include "sdk/engine/engine.h"

namespace crowfly::client {

layout::Instant Clock::now() const { return engine::boot_time(); }

void Clock::sleep(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace crowfly::client
