#include "platform/descriptor.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <system_error>

#include "platform/error.h"
#include "platform/fork.h"

namespace crowfly::platform {
namespace {

timespec to_timespec(Clock::duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = std::chrono::nanoseconds(duration - seconds).count()};
}

void set_timer(int timer, Clock::duration since_epoch) {
  const itimerspec setting{.it_value = to_timespec(since_epoch)};
  if (timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, nullptr) != 0) throw_system_error("cannot set a timer");
}

void control(int set, int operation, int descriptor, uint32_t events) {
  epoll_event event{.events = events};
  if (epoll_ctl(set, operation, descriptor, &event) != 0) throw_system_error("cannot watch a descriptor");
}

}  // namespace

void throw_system_error(std::string_view what, int code) {
  throw Error(std::string(what) + ": " + std::generic_category().message(code));
}

Descriptor::Descriptor(int number, std::string_view what) : number_(number) {
  if (number < 0) throw_system_error(what);
}

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  std::optional<NoFork> no_fork;
  if (is_withheld_) {
    no_fork.emplace();
    stop_withholding(number_);
  }
  close(number_);
}

void Descriptor::withhold() {
  withhold_from_children(number_);
  is_withheld_ = true;
}

bool wait_for(int descriptor, short events, Clock::time_point deadline, const std::stop_token& stop) {
  std::optional<Flag> stopped;
  if (stop.stop_possible()) stopped.emplace();
  const std::stop_callback wake(stop, [&stopped] { stopped->raise(); });
  std::array<pollfd, 2> requests{{{descriptor, events}, {stopped ? stopped->descriptor() : -1, POLLIN}}};
  for (;;) {
    const timespec left = to_timespec(std::max(deadline - Clock::now(), Clock::duration::zero()));
    const int ready = ppoll(requests.data(), requests.size(), &left, nullptr);
    if (stop.stop_requested()) throw Error("cancelled");
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw_system_error("cannot wait for a descriptor");
  }
}

Flag::Flag() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an event descriptor") {}

void Flag::raise() { eventfd_write(event_.get(), 1); }

void Flag::lower() {
  eventfd_t count = 0;
  eventfd_read(event_.get(), &count);
}

Alarm::Alarm() : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "cannot make a timer") {}

void Alarm::set(Clock::time_point when) { set_timer(timer_.get(), when.time_since_epoch()); }

void Alarm::cancel() { set_timer(timer_.get(), Clock::duration::zero()); }

PollSet::PollSet() : epoll_(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll descriptor") {}

Watch::Watch(PollSet& set, int descriptor) : set_(set.descriptor()), descriptor_(descriptor) {
  control(set_, EPOLL_CTL_ADD, descriptor_, EPOLLIN);
}

// Closing is not enough to leave the set while a forked child has a copy of the descriptor.
Watch::~Watch() { epoll_ctl(set_, EPOLL_CTL_DEL, descriptor_, nullptr); }

void Watch::include_writable(bool include) {
  if (include == writable_) return;
  control(set_, EPOLL_CTL_MOD, descriptor_, include ? EPOLLIN | EPOLLOUT : EPOLLIN);
  writable_ = include;
}

}  // namespace crowfly::platform
