#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace crowfly::gateway {

// When the gateway's own controllers were last known to be alive. Where hosts share an NQN, the probe takes one of
// these for the dead controller whose id it was given, and would do so for as long as the gateway runs.
// It requires that an arena goes to quarantine only after its controller has closed. Any thread may call it.
class OwnControllers {
 public:
  using Time = std::chrono::steady_clock::time_point;

  void note_alive(const std::string& path, uint16_t id, Time at);
  bool was_alive_after(const std::string& path, uint16_t id, Time time) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, uint16_t>, Time> alive_at_;
};

}  // namespace crowfly::gateway
