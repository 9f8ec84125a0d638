#pragma once

#include <exception>
#include <functional>
#include <stdexcept>
#include <string>

#include "layout/ids.h"

namespace crowfly::engine {

enum class Fault {
  unreachable,     // No path reaches the device, or its connection broke.
  wrong_device,    // What a path reaches has another label.
  unknown_device,  // It is not in the device list.
  out_of_bounds,   // A layout names blocks that are not between the device's labels.
  device_error,    // The device answered with an error.
  no_space,        // What backs a thin device is full.
  corrupt,         // Bytes do not match their checksums. After a lease ran out, they may only have been reused.
  inconsistent,    // Parity or a copy matches its checksums, but not the data.
  cancelled,
  slow,      // A read should try another shard first. It never leaves the engine,
  uncached,  // nor does this: a cache could not answer, and the device may.
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, layout::DeviceId device, const std::string& cause)
      : std::runtime_error("device " + std::to_string(number(device)) + ": " + cause), fault_(fault), device_(device) {}

  Fault fault() const { return fault_; }
  layout::DeviceId device() const { return device_; }
  bool shows_damage() const {
    return fault_ == Fault::corrupt || fault_ == Fault::device_error || fault_ == Fault::inconsistent;
  }
  bool was_refused() const { return fault_ == Fault::device_error || fault_ == Fault::no_space; }
  Error with_more(const std::string& text) const { return {*this, text}; }

 private:
  Error(const Error& cause, const std::string& more)
      : std::runtime_error(cause.what() + more), fault_(cause.fault_), device_(cause.device_) {}

  Fault fault_;
  layout::DeviceId device_;
};

// Requires that it holds an Error.
inline Error error_in(const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  return error;
}

// Called exactly once, with null or an Error, on an engine thread or before the call that took it returns.
// By then nothing touches the call's buffer. It must not block or throw.
using Done = std::function<void(std::exception_ptr)>;

}  // namespace crowfly::engine
