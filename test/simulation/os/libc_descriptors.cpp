// Events, timers, and waiting for descriptors.

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "test/simulation/os/descriptors.h"
#include "test/simulation/os/libc.h"

using namespace crowfly::simulation;

namespace {

Time deadline_in(int milliseconds) { return milliseconds < 0 ? kNever : now() + milliseconds * 1ms; }

}  // namespace

extern "C" {

int close(int number) {
  if (!find_descriptor(number)) return REAL(close)(number);
  close_descriptor(number);
  return 0;
}

int eventfd(unsigned count, int) noexcept {
  const auto counter = std::make_shared<Counter>();
  counter->count = count;
  return add_descriptor(counter);
}

int eventfd_read(int number, eventfd_t* count) {
  *count = std::exchange(descriptor_as<Counter>(number)->count, 0);
  return *count > 0 ? 0 : fail_with(EAGAIN);
}

int eventfd_write(int number, eventfd_t count) {
  const auto counter = descriptor_as<Counter>(number);
  counter->count += count;
  counter->announce_change();
  return 0;
}

// Asio rings its event with this.
ssize_t write(int number, const void* bytes, size_t size) {
  if (!find_descriptor(number)) return REAL(write)(number, bytes, size);
  eventfd_t count = 0;
  std::memcpy(&count, bytes, sizeof count);
  eventfd_write(number, count);
  return sizeof count;
}

int timerfd_create(clockid_t, int) noexcept { return add_descriptor(std::make_shared<Timer>()); }

int timerfd_settime(int number, int flags, const itimerspec* setting, itimerspec*) noexcept {
  const timespec* time = duration_of(setting->it_value) == 0s ? nullptr : &setting->it_value;
  descriptor_as<Timer>(number)->set((flags & TFD_TIMER_ABSTIME) != 0 ? deadline_of(CLOCK_MONOTONIC, time)
                                                                     : deadline_after(time));
  return 0;
}

int poll(pollfd* requests, nfds_t count, int timeout) {
  return poll_descriptors({requests, count}, deadline_in(timeout));
}

int ppoll(pollfd* requests, nfds_t count, const timespec* timeout, const sigset_t*) {
  return poll_descriptors({requests, count}, deadline_after(timeout));
}

int epoll_create1(int) noexcept { return add_descriptor(std::make_shared<Epoll>()); }

int epoll_ctl(int set, int operation, int number, epoll_event* wanted) noexcept {
  const auto epoll = descriptor_as<Epoll>(set);
  if (!epoll || !find_descriptor(number)) return fail_with(EBADF);
  operation == EPOLL_CTL_DEL ? epoll->forget(number) : epoll->watch(number, *wanted);
  return 0;
}

int epoll_wait(int set, epoll_event* room, int count, int timeout) {
  return descriptor_as<Epoll>(set)->wait_for_events({room, static_cast<size_t>(count)}, deadline_in(timeout));
}

}  // extern "C"
