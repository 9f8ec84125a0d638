// Time and chance.

#include <openssl/rand.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "test/simulation/os/libc.h"

using namespace crowfly::simulation;

extern "C" {

int clock_gettime(clockid_t clock, timespec* reading) noexcept {
  if (!is_simulated()) return REAL(clock_gettime)(clock, reading);
  const Time time = now() + offset_of(clock);
  *reading = {time / 1s, (time % 1s).count()};
  return 0;
}

time_t time(time_t* copy) noexcept {
  timespec reading{};
  clock_gettime(CLOCK_REALTIME, &reading);
  if (copy != nullptr) *copy = reading.tv_sec;
  return reading.tv_sec;
}

int gettimeofday(timeval* time, void*) noexcept {
  timespec reading{};
  clock_gettime(CLOCK_REALTIME, &reading);
  *time = {reading.tv_sec, reading.tv_nsec / 1000};
  return 0;
}

int nanosleep(const timespec* time, timespec* left) {
  if (!is_simulated()) return REAL(nanosleep)(time, left);
  // Even in an Instant, which all the work of a std::async is, since that runs under call_once.
  wait(std::span<const void* const>(), deadline_after(time));
  return 0;
}

int usleep(useconds_t time) {
  if (!is_simulated()) return REAL(usleep)(time);
  sleep_for(std::chrono::microseconds(time));
  return 0;
}

int RAND_bytes(unsigned char* bytes, int count) {
  std::generate_n(bytes, count, [] { return random_below(256); });
  return 1;
}

}  // extern "C"

// It would ask the processor.
std::random_device::result_type std::random_device::_M_getval() { return random_below(uint64_t{1} << 32); }
