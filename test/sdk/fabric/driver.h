#pragma once

// Drives a Queue as its users do: polling only after a submit, or when the descriptor is readable.

#include <poll.h>

#include <cstring>
#include <functional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "platform/descriptor.h"
#include "sdk/fabric/queue.h"
#include "test/support/bytes.h"

namespace crowfly::test {

using fabric::Opcode;
using fabric::Outcome;
using platform::Clock;
using Bytes = std::vector<std::byte>;
using Completions = std::vector<fabric::Completion>;

constexpr size_t kKiB = 1 << 10;

// How long a test waits for something that should happen.
inline platform::Clock::time_point patience() { return platform::Clock::now() + std::chrono::seconds(60); }

inline void poll_until(fabric::Queue& queue, Completions& completions, const std::function<bool()>& condition) {
  const auto deadline = patience();
  for (queue.poll(completions); !condition(); queue.poll(completions)) {
    if (platform::Clock::now() > deadline || !platform::wait_for(queue.descriptor(), POLLIN, deadline)) {
      throw std::runtime_error("the queue never got there");
    }
  }
}

inline Completions await(fabric::Queue& queue, size_t count) {
  Completions completions;
  poll_until(queue, completions, [&] { return completions.size() >= count; });
  return completions;
}

inline fabric::Completion perform(fabric::Queue& queue, const fabric::Command& command) {
  queue.submit(command);
  return await(queue, 1).front();
}

inline std::string await_failure(fabric::Queue& queue) {
  Completions completions;
  poll_until(queue, completions, [&] { return !queue.failure().empty(); });
  return queue.failure();
}

inline Bytes read_back(fabric::Queue& queue, uint64_t offset, size_t count) {
  Bytes bytes(count);
  fabric::run(queue, {Opcode::read, offset, bytes});
  return bytes;
}

// Keeps Catch from printing megabytes when two buffers differ.
inline bool same(std::span<const std::byte> left, std::span<const std::byte> right) {
  return left.size() == right.size() && std::memcmp(left.data(), right.data(), left.size()) == 0;
}

inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = patience();
  while (!condition()) {
    if (platform::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

}  // namespace crowfly::test
