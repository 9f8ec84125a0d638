#pragma once

// What a thread can poll: sockets, events, timers and epoll sets. Files on disk keep their real descriptors.

#include <poll.h>
#include <sys/epoll.h>

#include <memory>
#include <optional>
#include <vector>

#include "test/simulation/os/scheduler.h"

namespace crowfly::simulation {

class Pollable : public std::enable_shared_from_this<Pollable> {
 public:
  virtual ~Pollable() = default;

  virtual uint32_t events() = 0;  // As poll(2) has them, and epoll too.
  // `has_power` is false when its machine has just lost that, and can tell nobody.
  virtual void close(bool /*has_power*/) {}
  void announce_change();

 private:
  friend class Epoll;
  uint64_t changes_ = 1;
  std::vector<std::weak_ptr<Pollable>> watchers_;
};

int add_descriptor(std::shared_ptr<Pollable> pollable);
std::shared_ptr<Pollable> find_descriptor(int number);  // Null for a real one.
template <class Kind>
std::shared_ptr<Kind> descriptor_as(int number) {
  return std::dynamic_pointer_cast<Kind>(find_descriptor(number));
}
void close_descriptor(int number);
void close_descriptors(Process& process, bool has_power);

int poll_descriptors(std::span<pollfd> requests, Time deadline);

// An eventfd that does not block.
struct Counter : Pollable {
  uint32_t events() override { return POLLOUT | (count > 0 ? POLLIN : 0); }

  uint64_t count = 0;
};

class Timer : public Pollable {
 public:
  uint32_t events() override { return now() >= rings_at_ ? POLLIN : 0; }
  void close(bool) override { set(kNever); }
  void set(Time rings_at);

 private:
  Time rings_at_ = kNever;
  std::optional<Events::iterator> event_;
};

class Epoll : public Pollable {
 public:
  uint32_t events() override;
  void watch(int descriptor, const epoll_event& wanted);
  void forget(int descriptor) { entries_.erase(descriptor); }
  int wait_for_events(std::span<epoll_event> room, Time deadline);

 private:
  struct Entry {
    epoll_event wanted;
    uint64_t changes_seen = 0;
  };

  static uint32_t due(const Entry& entry, Pollable* pollable);

  std::map<int, Entry> entries_;
};

}  // namespace crowfly::simulation
