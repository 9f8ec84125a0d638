#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// What the fence learns from the gateway's own controllers. Any thread may call it.
class OwnControllers {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // Has it told of each controller that is made with these options.
  void watch(fabric::ConnectOptions& options);

  // Where hosts share an NQN, the probe takes one of these for the dead controller whose id it was given, and would do
  // so for as long as the gateway runs. It requires that an arena goes to quarantine only after its controller has
  // closed.
  void note_alive(const std::string& path, const fabric::Controller& controller, Time at);
  bool was_alive_after(const std::string& path, const std::string& head, uint16_t id, Time time) const;

  // It expires when its connection ends. Until then, a target that does not know it is another head than its own.
  std::weak_ptr<const fabric::Controller> oldest_open(const std::string& path) const;

 private:
  void note_open(const std::string& path, std::weak_ptr<const fabric::Controller> controller);

  mutable std::mutex mutex_;
  std::map<std::tuple<std::string, std::string, uint16_t>, Time> alive_at_;
  std::map<std::string, std::vector<std::weak_ptr<const fabric::Controller>>> open_;
};

}  // namespace crowfly::gateway
