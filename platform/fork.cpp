#include "platform/fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>

namespace crowfly::platform {
namespace {

// A waiting fork goes ahead of new NoForks, or busy threads would starve it.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

pthread_rwlock_t gate = kOpenGate;
thread_local unsigned nesting = 0;
std::atomic<uint64_t> generation = 0;

struct Withheld {
  std::mutex mutex;
  std::set<int> descriptors;
};

// The numbers stay taken, because the parent's objects, which the child has copies of, still name them.
void drop_withheld() {
  const std::set<int>& descriptors = of_this_process<Withheld>().descriptors;
  if (descriptors.empty()) return;
  const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
  for (const int descriptor : descriptors) {
    if (dup3(nothing, descriptor, O_CLOEXEC) < 0) close(descriptor);
  }
  close(nothing);
}

void before_fork() { pthread_rwlock_wrlock(&gate); }

void in_parent() { pthread_rwlock_unlock(&gate); }

void in_child() {
  gate = kOpenGate;  // It cannot be unlocked: its owner had the parent's thread id.
  drop_withheld();
  ++generation;
}

// At load time, since a fork that had already begun would miss handlers that were registered on first use.
[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

NoFork::NoFork() {
  const int code = errno;
  if (nesting++ == 0) pthread_rwlock_rdlock(&gate);
  errno = code;
}

NoFork::~NoFork() {
  const int code = errno;
  if (--nesting == 0) pthread_rwlock_unlock(&gate);
  errno = code;
}

void withhold_from_children(int descriptor) {
  auto& withheld = of_this_process<Withheld>();
  const std::lock_guard lock(withheld.mutex);
  withheld.descriptors.insert(descriptor);
}

void stop_withholding(int descriptor) {
  auto& withheld = of_this_process<Withheld>();
  const std::lock_guard lock(withheld.mutex);
  withheld.descriptors.erase(descriptor);
}

uint64_t fork_generation() { return generation; }

}  // namespace crowfly::platform
