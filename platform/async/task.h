#pragma once

// The gateway's coroutines. They stand in for Asio's so that only http/ pays for compiling Asio, and so that tests can
// run the same logic on a plain loop. A coroutine always resumes on the thread that started it.

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace crowfly {

// A value or an exception.
template <class Value>
class Outcome {
 public:
  void return_value(Value value) { value_.emplace(std::move(value)); }
  void fail(std::exception_ptr error) { error_ = std::move(error); }
  Value take() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return std::move(*value_);
  }

 private:
  std::optional<Value> value_;
  std::exception_ptr error_;
};

template <>
class Outcome<void> {
 public:
  void return_void() {}
  void fail(std::exception_ptr error) { error_ = std::move(error); }
  void take() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  std::exception_ptr error_;
};

// Starts when awaited, so reference parameters are safe wherever the call and the co_await are one expression.
template <class Value = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : Outcome<Value> {
    std::coroutine_handle<> caller = std::noop_coroutine();

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    auto final_suspend() noexcept {
      struct ResumeCaller : std::suspend_always {
        std::coroutine_handle<> next;
        std::coroutine_handle<> await_suspend(std::coroutine_handle<>) const noexcept { return next; }
      };
      return ResumeCaller{{}, caller};
    }
    void unhandled_exception() { this->fail(std::current_exception()); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Running it here means that a loop of tasks that never wait cannot deepen the stack, in any build.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  Value await_resume() { return handle_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// A coroutine that starts at once and that nothing waits for. It must not throw.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

}  // namespace crowfly
