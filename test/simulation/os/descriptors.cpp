#include "test/simulation/os/descriptors.h"

#include <algorithm>
#include <utility>

namespace crowfly::simulation {
namespace {

constexpr int kFirstNumber = 1 << 24;  // Above any real one. They are never reused.

std::vector<std::shared_ptr<Pollable>>& table() {
  static auto* const kTable = new std::vector<std::shared_ptr<Pollable>>;
  return *kTable;
}

}  // namespace

void Pollable::announce_change() {
  ++changes_;
  wake_all(this);
  for (const auto& watcher : watchers_) {
    if (const auto set = watcher.lock()) set->announce_change();
  }
}

int add_descriptor(std::shared_ptr<Pollable> pollable) {
  const int number = kFirstNumber + static_cast<int>(table().size());
  table().push_back(std::move(pollable));
  this_process().descriptors.insert(number);
  return number;
}

std::shared_ptr<Pollable> find_descriptor(int number) {
  return number < kFirstNumber ? nullptr : table().at(number - kFirstNumber);
}

void close_descriptor(int number) {
  this_process().descriptors.erase(number);
  std::exchange(table().at(number - kFirstNumber), nullptr)->close(true);
}

void close_descriptors(Process& process, bool has_power) {
  for (const int number : std::exchange(process.descriptors, {})) {
    std::exchange(table().at(number - kFirstNumber), nullptr)->close(has_power);
  }
}

int poll_descriptors(std::span<pollfd> requests, Time deadline) {
  for (maybe_yield();;) {
    std::vector<const void*> keys;
    int ready = 0;
    for (pollfd& request : requests) {
      request.revents = 0;
      if (request.fd < 0) continue;
      const auto pollable = find_descriptor(request.fd);
      request.revents = pollable ? pollable->events() & (request.events | POLLERR | POLLHUP) : POLLNVAL;
      ready += request.revents != 0;
      keys.push_back(pollable.get());
    }
    if (ready > 0 || now() >= deadline) return ready;
    wait(keys, deadline);
  }
}

void Timer::set(Time rings_at) {
  if (event_) cancel(*std::exchange(event_, std::nullopt));
  rings_at_ = rings_at;
  if (rings_at == kNever) return;
  event_ = at(rings_at, [this] {
    event_.reset();
    announce_change();
  });
}

uint32_t Epoll::due(const Entry& entry, Pollable* pollable) {
  if (pollable == nullptr) return 0;
  if ((entry.wanted.events & EPOLLET) != 0 && entry.changes_seen == pollable->changes_) return 0;
  return pollable->events() & (entry.wanted.events | EPOLLERR | EPOLLHUP);
}

uint32_t Epoll::events() {
  const auto is_due = [](const auto& entry) { return due(entry.second, find_descriptor(entry.first).get()) != 0; };
  return std::ranges::any_of(entries_, is_due) ? POLLIN : 0;
}

void Epoll::watch(int descriptor, const epoll_event& wanted) {
  if (entries_.insert_or_assign(descriptor, Entry{wanted}).second) {
    find_descriptor(descriptor)->watchers_.push_back(weak_from_this());
  }
  announce_change();
}

int Epoll::wait_for_events(std::span<epoll_event> room, Time deadline) {
  // Even a look takes time, so that a thread that spins on it lets the others run.
  if (now() >= deadline) sleep_for(0s);
  for (;;) {
    std::erase_if(entries_, [](const auto& entry) { return !find_descriptor(entry.first); });
    size_t count = 0;
    for (auto& [descriptor, entry] : entries_) {
      const auto pollable = find_descriptor(descriptor);
      const uint32_t events = due(entry, pollable.get());
      if (events == 0 || count == room.size()) continue;
      entry.changes_seen = pollable->changes_;
      room[count++] = {events, entry.wanted.data};
    }
    if (count > 0 || now() >= deadline) return static_cast<int>(count);
    wait(static_cast<Pollable*>(this), deadline);
  }
}

}  // namespace crowfly::simulation
