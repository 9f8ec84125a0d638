#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "platform/descriptor.h"

namespace crowfly::client {

// A thread that serves many non-blocking sockets. Any thread may post; only its own may call the rest.
class Poller {
 public:
  // Timeouts are counted in ticks, so that time for which this process did not run is not held against another.
  static constexpr std::chrono::milliseconds kTick{100};

  class Socket {
   public:
    virtual ~Socket() = default;
    // It may be able to read or write. It is not told again until it has tried, and would have blocked.
    virtual void advance() = 0;
    virtual void tick() = 0;
  };

  Poller();
  ~Poller();  // Runs what was posted first.

  void post(std::function<void()> task);
  void watch(int descriptor, std::shared_ptr<Socket> socket);  // Throws platform::Error.
  void unwatch(int descriptor);

 private:
  void run();
  void wait();

  platform::PollSet events_;
  platform::Flag doorbell_;
  std::mutex mutex_;
  std::vector<std::function<void()>> inbox_;
  bool is_asleep_ = false;

  std::map<int, std::shared_ptr<Socket>> sockets_;
  platform::Clock::time_point next_tick_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace crowfly::client
