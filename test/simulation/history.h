#pragma once

// What was done to one key, and whether that is linearizable.

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace crowfly::simulation {

using Value = uint64_t;  // Stands for the bytes of an object.
inline constexpr Value kAbsent = 0;

struct Operation {
  enum class Kind {
    read,
    write,           // A deletion writes kAbsent.
    create,          // A write that found the key absent.
    refused_create,  // It found the key present.
  };

  Kind kind = Kind::read;
  Value value = kAbsent;
  std::chrono::nanoseconds began{};
  std::optional<std::chrono::nanoseconds> ended{};  // Only if it is known to have happened by then.
  // Requests that got no answer. Each may write the value at any time after `began`, or never.
  unsigned loose_writes = 0;

  std::string text() const;
};

// Nothing if there is an order in which each operation takes effect at one instant of its time, on a key that starts
// absent. Otherwise the operation that no order gets past.
std::optional<Operation> find_anomaly(std::span<const Operation> history);

}  // namespace crowfly::simulation
