#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "crowfly/error.h"

namespace crowfly::cli {

// An error that the next file would meet too.
bool ends_all(const Error& error);

// Runs tasks on some threads, with at most one more waiting. After a task has thrown, no other starts.
class Jobs {
 public:
  explicit Jobs(unsigned threads);

  // These two throw what a task threw.
  void add(std::function<void()> task);
  void finish();

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::function<void()> next_;
  size_t running_ = 0;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace crowfly::cli
