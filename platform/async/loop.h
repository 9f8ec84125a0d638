#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <type_traits>

#include "platform/async/future.h"

namespace crowfly {

// The executor of a thread that may block: the main thread, a periodic task's or a test's.
class Loop : public Executor {
 public:
  void post(std::function<void()> work) override {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    posted_.notify_one();
  }

  // Calls `start`, which returns a Task or a Future, and runs this thread until that ends.
  template <class Start>
  static auto wait_for(const Start& start) {
    if (!Executor::current()) Executor::current() = std::make_shared<Loop>();
    auto& loop = dynamic_cast<Loop&>(*Executor::current());
    auto awaitable = start();
    Outcome<decltype(awaitable.await_resume())> outcome;
    bool ended = false;
    await_into(awaitable, outcome, ended);
    while (!ended) loop.take()();  // NOLINT(bugprone-infinite-loop): the coroutine sets it
    return outcome.take();
  }

 private:
  template <class Awaitable, class Value>
  static Detached await_into(Awaitable& awaitable, Outcome<Value>& outcome, bool& ended) {
    try {
      if constexpr (std::is_void_v<Value>) {
        co_await awaitable;
      } else {
        outcome.return_value(co_await awaitable);
      }
    } catch (...) {
      outcome.fail(std::current_exception());
    }
    ended = true;
  }

  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [this] { return !queue_.empty(); });
    auto work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> queue_;
};

}  // namespace crowfly
