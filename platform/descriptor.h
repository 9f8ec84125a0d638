#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string_view>
#include <utility>

namespace crowfly::platform {

using Clock = std::chrono::steady_clock;

// Throws Error with the text "<what>: <the system's words for the code>".
[[noreturn]] void throw_system_error(std::string_view what, int code = errno);

class Descriptor {
 public:
  Descriptor() = default;
  // Takes what a system call returned. If that is -1, throws Error with `what` and errno.
  Descriptor(int number, std::string_view what);
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), is_withheld_(other.is_withheld_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(is_withheld_, other.is_withheld_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

  // No forked child gets it. One NoFork must span its opening and this call.
  void withhold();

 private:
  int number_ = -1;
  bool is_withheld_ = false;
};

// Waits for poll(2) events, an error or a hang-up. False if the deadline came first. Throws Error on a stop.
bool wait_for(int descriptor, short events, Clock::time_point deadline, const std::stop_token& stop = {});

// Readable from raise() until lower(). Any thread may call either.
class Flag {
 public:
  Flag();
  void raise();
  void lower();
  int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

// Readable from the time that it was set to until it is set again or cancelled.
class Alarm {
 public:
  Alarm();
  void set(Clock::time_point when);
  void cancel();
  int descriptor() const { return timer_.get(); }

 private:
  Descriptor timer_;
};

// Readable while any descriptor that it watches is ready.
class PollSet {
 public:
  PollSet();
  int descriptor() const { return epoll_.get(); }

 private:
  Descriptor epoll_;
};

// Keeps a descriptor in a PollSet. Both must outlive it.
class Watch {
 public:
  Watch(PollSet& set, int descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Whether room to write counts as ready, besides something to read.
  void include_writable(bool include);

 private:
  int set_;
  int descriptor_;
  bool writable_ = false;
};

}  // namespace crowfly::platform
