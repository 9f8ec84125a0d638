#pragma once

// What lets a process fork while other threads are at work, and the child then start afresh.

#include <atomic>
#include <cstdint>
#include <memory>

namespace crowfly::platform {

// While one lives, fork() waits. It is for brief calls that take a library's process-wide lock or initialise a static,
// which a child would otherwise find held for ever. They may nest. Under one, lock no mutex that another thread may
// hold as it makes one. Neither making nor destroying it changes errno.
class NoFork {
 public:
  NoFork();
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork();
};

// A forked child finds /dev/null at this descriptor, so that it keeps no connection of its parent's alive. One NoFork
// must span the opening and the first call, and one the second call and the closing.
void withhold_from_children(int descriptor);
void stop_withholding(int descriptor);

// Greater in a child than in its parent.
uint64_t fork_generation();

// The one State of this process, which a forked child makes anew. Never destroyed, so a static's destructor may use it.
template <class State>
State& of_this_process() {
  struct Instance {
    uint64_t generation = fork_generation();
    Instance* parents = nullptr;  // Keeps it reachable, for leak checkers.
    State state;
  };
  static constinit std::atomic<Instance*> latest = nullptr;
  Instance* seen = latest;
  if (seen != nullptr && seen->generation == fork_generation()) return seen->state;
  auto fresh = std::make_unique<Instance>();
  fresh->parents = seen;
  return latest.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->state : seen->state;
}

}  // namespace crowfly::platform
