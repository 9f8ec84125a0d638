#pragma once

#include <cassert>
#include <coroutine>
#include <functional>
#include <memory>

#include "platform/async/task.h"

namespace crowfly {

// One thread's queue of work.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual void post(std::function<void()> work) = 0;  // From any thread.

  static std::shared_ptr<Executor>& current() {
    thread_local std::shared_ptr<Executor> executor;
    return executor;
  }
};

// The result of work that is already under way on another thread. It may be dropped without being awaited.
template <class Value = void>
class [[nodiscard]] Future {
  struct State {
    Outcome<Value> outcome;
    bool ready = false;
    std::coroutine_handle<> waiter;
  };

 public:
  // Any thread may keep it: set outcome(), then call deliver() once.
  class Promise {
   public:
    Outcome<Value>& outcome() const { return state_->outcome; }
    void deliver() {
      home_->post([state = std::move(state_)] {
        state->ready = true;
        if (state->waiter) state->waiter.resume();
      });
    }
    void deliver(std::exception_ptr error) {  // Which may be null.
      outcome().fail(std::move(error));
      deliver();
    }

   private:
    friend Future;
    explicit Promise(std::shared_ptr<State> state) : state_(std::move(state)), home_(Executor::current()) {
      assert(home_);
    }

    std::shared_ptr<State> state_;
    std::shared_ptr<Executor> home_;
  };

  Promise promise() const { return Promise(state_); }

  // For work that ended on the thread that asked for it, before anyone could wait.
  Outcome<Value>& settle() {
    state_->ready = true;
    return state_->outcome;
  }

  // For the engine's callbacks.
  std::function<void(std::exception_ptr)> when_done() const {
    return [promise = promise()](std::exception_ptr error) mutable { promise.deliver(std::move(error)); };
  }

  bool await_ready() const { return state_->ready; }
  void await_suspend(std::coroutine_handle<> waiter) { state_->waiter = waiter; }
  Value await_resume() { return state_->outcome.take(); }

 private:
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

template <class Value>
Detached run_into(Task<Value> task, typename Future<Value>::Promise promise) {
  try {
    if constexpr (std::is_void_v<Value>) {
      co_await task;
    } else {
      Value value = co_await task;
      promise.outcome().return_value(std::move(value));
    }
  } catch (...) {
    promise.outcome().fail(std::current_exception());
  }
  promise.deliver();
}

// Lets the thread's other work have a turn.
inline Future<> give_way() {
  Future<> turn;
  turn.promise().deliver();
  return turn;
}

// Starts a task now, beside its caller and on the same thread. What it refers to must outlive it.
template <class Value>
Future<Value> start(Task<Value> task) {
  Future<Value> ended;
  run_into(std::move(task), ended.promise());
  return ended;
}

inline Future<> ready() {
  Future<> future;
  future.settle();
  return future;
}

template <class Value>
Future<Value> ready(Value value) {
  Future<Value> future;
  future.settle().return_value(std::move(value));
  return future;
}

}  // namespace crowfly
