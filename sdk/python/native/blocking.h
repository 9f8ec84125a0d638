#pragma once

// Calls into the SDK from Python: without the GIL, and so that Ctrl-C, a cancelled task or the process's end stops
// them.

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

namespace crowfly::python {

namespace nb = nanobind;

// Runs `work`, which must not touch Python, and returns only when it has ended. On the main thread, signal handlers run
// meanwhile; if one raises, `stop` is triggered and its exception replaces the outcome. Requires the GIL.
void run_blocking(std::stop_source stop, const std::function<void()>& work);

// For what has no stop and must not throw, such as a destructor that waits. Requires the GIL.
void run_without_gil(const std::function<void()>& work) noexcept;

// Triggered when the interpreter has ended. What daemon threads and forgotten objects still do must end then.
std::stop_token exit_token();

// Differs between a process and the child of its fork.
unsigned process_generation();

[[noreturn]] void throw_inherited();

// An object of the SDK. The child of a fork has neither its threads nor its connections, and so must leave it be.
template <class Object>
class Owned {
 public:
  explicit Owned(std::unique_ptr<Object> object) : object_(std::move(object)) {}
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned&&) = delete;

  ~Owned() {
    if (Object* object = object_.release(); object != nullptr && !is_inherited()) {
      run_without_gil([object] { delete object; });
    }
  }

  bool is_inherited() const { return generation_ != process_generation(); }

  Object& operator*() const {
    if (is_inherited()) throw_inherited();
    return *object_;
  }
  Object* operator->() const { return &**this; }
  // For the few calls that the SDK allows a child.
  const Object& even_if_inherited() const { return *object_; }

 private:
  std::unique_ptr<Object> object_;
  unsigned generation_ = process_generation();
};

// SDK operations on Python's memory. Destroying it stops them and waits, so it must go before that memory does.
template <class Operations>
struct Stoppable {
  ~Stoppable() { stop.request_stop(); }

  Operations operations;
  std::stop_source stop;
};

// Runs `make`, which takes a stop token and returns an object of the SDK, as run_blocking does.
template <class Make>
auto made(const Make& make) {
  const std::stop_source stop;
  using Object = decltype(make(stop.get_token()));
  std::unique_ptr<Object> object;
  run_blocking(stop, [&] { object = std::make_unique<Object>(make(stop.get_token())); });
  return Owned(std::move(object));
}

}  // namespace crowfly::python
