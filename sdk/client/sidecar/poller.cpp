#include "sdk/client/sidecar/poller.h"

#include <sys/epoll.h>

#include <array>
#include <span>

#include "platform/thread.h"

namespace crowfly::client {
namespace {

void add_edge_triggered(const platform::PollSet& set, int descriptor, uint32_t events) {
  epoll_event event{.events = events | EPOLLET, .data = {.fd = descriptor}};
  if (epoll_ctl(set.descriptor(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    platform::throw_system_error("cannot watch a socket");
  }
}

}  // namespace

Poller::Poller() {
  add_edge_triggered(events_, doorbell_.descriptor(), EPOLLIN);
  thread_ = platform::start_thread("crowfly-poller", [this] { run(); });
}

Poller::~Poller() {
  post([this] { is_stopping_ = true; });
  thread_.join();
}

void Poller::post(std::function<void()> task) {
  // The doorbell rings under the lock, since the task may let this be destroyed.
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(task));
  if (std::exchange(is_asleep_, false)) doorbell_.raise();
}

void Poller::watch(int descriptor, std::shared_ptr<Socket> socket) {
  add_edge_triggered(events_, descriptor, EPOLLIN | EPOLLOUT);
  sockets_[descriptor] = std::move(socket);
}

void Poller::unwatch(int descriptor) {
  epoll_ctl(events_.descriptor(), EPOLL_CTL_DEL, descriptor, nullptr);
  sockets_.erase(descriptor);
}

void Poller::run() {
  std::vector<std::function<void()>> tasks;
  while (!is_stopping_) {
    wait();
    {
      const std::lock_guard lock(mutex_);
      tasks.swap(inbox_);
    }
    for (const auto& task : tasks) task();
    tasks.clear();
    if (const auto now = platform::Clock::now(); now >= next_tick_) {
      next_tick_ = now + kTick;
      for (const auto& [descriptor, socket] : std::map(sockets_)) socket->tick();
    }
  }
}

void Poller::wait() {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(next_tick_ - platform::Clock::now());
  int timeout_ms = sockets_.empty() ? -1 : static_cast<int>(std::max<int64_t>(left.count(), 0));
  std::unique_lock lock(mutex_);
  is_asleep_ = inbox_.empty();
  if (!is_asleep_) timeout_ms = 0;
  lock.unlock();
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(events_.descriptor(), events.data(), events.size(), timeout_ms);
  lock.lock();
  is_asleep_ = false;
  lock.unlock();
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const auto found = sockets_.find(event.data.fd);
    if (found != sockets_.end()) std::shared_ptr(found->second)->advance();
  }
}

}  // namespace crowfly::client
