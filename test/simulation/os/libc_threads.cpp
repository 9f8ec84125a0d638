// Threads, locks and the other ways in which they wait for each other.

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <memory>

#include "test/simulation/os/libc.h"

using namespace crowfly::simulation;

namespace {

struct Launch {
  Thread& thread;
  void* (*body)(void*);
  void* argument;
};

void* run(void* given) {
  const Launch launch = *std::unique_ptr<Launch>(static_cast<Launch*>(given));
  enter(launch.thread);
  return launch.body(launch.argument);
}

std::map<pthread_t, Thread*>& threads() {
  static auto* const kThreads = new std::map<pthread_t, Thread*>;
  return *kThreads;
}

void lock(pthread_mutex_t* mutex) {
  while (REAL(pthread_mutex_trylock)(mutex) != 0) wait(mutex);
  count_locks(1);
}

int wait_on(pthread_cond_t* condition, pthread_mutex_t* mutex, Time deadline) {
  pthread_mutex_unlock(mutex);
  const bool was_woken = wait(condition, deadline);
  lock(mutex);
  return was_woken ? 0 : ETIMEDOUT;
}

long futex(const int* word, int operation, int expected, const timespec* timeout) {
  const int command = operation & FUTEX_CMD_MASK;
  if (command == FUTEX_WAKE) {
    wake_all(word);
    return 0;
  }
  if (*word != expected) return fail_with(EAGAIN);
  const clockid_t clock = (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
  const Time deadline = command == FUTEX_WAIT ? deadline_after(timeout) : deadline_of(clock, timeout);
  return wait(word, deadline) ? 0 : fail_with(ETIMEDOUT);
}

}  // namespace

extern "C" {

int pthread_create(pthread_t* id, const pthread_attr_t* attributes, void* (*body)(void*), void* argument) noexcept {
  if (!is_simulated()) return REAL(pthread_create)(id, attributes, body, argument);
  Thread& thread = new_thread();
  auto launch = std::make_unique<Launch>(Launch{thread, body, argument});
  if (REAL(pthread_create)(id, attributes, run, launch.release()) != 0) std::abort();
  threads()[*id] = &thread;
  return 0;
}

int pthread_join(pthread_t id, void** result) {
  if (is_simulated()) join(*threads().at(id));
  return REAL(pthread_join)(id, result);
}

int pthread_once(pthread_once_t* once, void (*body)()) {
  if (!is_simulated()) return REAL(pthread_once)(once, body);
  const Instant instant;  // A second caller would wait inside the library, where no turn is passed on.
  return REAL(pthread_once)(once, body);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  if (!is_simulated()) return REAL(pthread_mutex_lock)(mutex);
  maybe_yield();
  lock(mutex);
  return 0;
}

int pthread_mutex_trylock(pthread_mutex_t* mutex) noexcept {
  const int code = REAL(pthread_mutex_trylock)(mutex);
  if (code == 0 && is_simulated()) count_locks(1);
  return code;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  if (is_simulated()) {
    count_locks(-1);
    wake_all(mutex);
  }
  return REAL(pthread_mutex_unlock)(mutex);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) { return wait_on(condition, mutex, kNever); }

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* time) {
  return wait_on(condition, mutex, deadline_of(CLOCK_REALTIME, time));
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* time) {
  return wait_on(condition, mutex, deadline_of(clock, time));
}

int pthread_cond_signal(pthread_cond_t* condition) noexcept {
  if (is_simulated()) wake_one(condition);
  return 0;
}

int pthread_cond_broadcast(pthread_cond_t* condition) noexcept {
  if (is_simulated()) wake_all(condition);
  return 0;
}

int sched_yield() noexcept {
  if (is_simulated()) sleep_for(1us);
  return 0;
}

// How libstdc++ waits for futures, atomics and statics.
long syscall(long number, ...) noexcept {
  std::array<void*, 6> given{};
  va_list list;
  va_start(list, number);
  for (void*& argument : given) argument = va_arg(list, void*);
  va_end(list);
  if (number != SYS_futex || !is_simulated()) {
    return REAL(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
  }
  const auto integer = [](void* argument) { return static_cast<int>(reinterpret_cast<intptr_t>(argument)); };
  return futex(static_cast<int*>(given[0]), integer(given[1]), integer(given[2]), static_cast<timespec*>(given[3]));
}

}  // extern "C"
