#include "gateway/cluster/periodic_task.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>

#include "platform/async/loop.h"

namespace crowfly::gateway {

PeriodicTask::PeriodicTask(std::string name, std::chrono::milliseconds pause, std::function<Task<>()> work)
    : thread_([name = std::move(name), pause, work = std::move(work)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        std::string last_failure;
        while (!stop.stop_requested()) {
          try {
            Loop::wait_for(work);
            last_failure.clear();
          } catch (const std::exception& error) {
            if (std::exchange(last_failure, error.what()) != error.what()) spdlog::error("{}: {}", name, error.what());
          }
          stopped.wait_for(lock, stop, pause, [] { return false; });
        }
      }) {}

}  // namespace crowfly::gateway
