#pragma once

// The files named libc_* define functions of the C library, so that calls from this whole program come to them: from
// SQLite, Asio and libstdc++ too.

#include <dlfcn.h>

#include <cerrno>
#include <ctime>

#include "test/simulation/os/scheduler.h"

// The library's own function of that name.
#define REAL(name)                                         \
  ([] {                                                    \
    static void* found = nullptr;                          \
    if (found == nullptr) found = dlsym(RTLD_NEXT, #name); \
    return reinterpret_cast<decltype(&::name)>(found);     \
  }())

namespace crowfly::simulation {

inline int fail_with(int code) {
  errno = code;
  return -1;
}

// What to add to the simulation's time to get this process's reading of a clock.
inline Time offset_of(clockid_t clock) {
  constexpr std::chrono::sys_days kFirstDay = std::chrono::year(2027) / 1 / 1;
  const bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
  return is_wall ? kFirstDay.time_since_epoch() : this_process().clock_offset;
}

// Anything past the year 2100 is taken for that, so that sums cannot overflow.
inline Time duration_of(const timespec& time) {
  return std::chrono::seconds(std::min<time_t>(time.tv_sec, 4'100'000'000)) + Time(time.tv_nsec);
}

inline Time deadline_of(clockid_t clock, const timespec* time) {
  return time == nullptr ? kNever : duration_of(*time) - offset_of(clock);
}

inline Time deadline_after(const timespec* time) { return time == nullptr ? kNever : now() + duration_of(*time); }

}  // namespace crowfly::simulation
