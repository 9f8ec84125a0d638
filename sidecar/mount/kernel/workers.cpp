#include "sidecar/mount/kernel/workers.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>

#include "platform/thread.h"

namespace crowfly::sidecar::mount {

Workers::Workers() {
  while (threads_.size() < kWorkers) threads_.push_back(platform::start_thread("crowfly-mount", [this] { run(); }));
}

Workers::~Workers() {
  is_stopping_ = true;
  stopping_.raise();
  for (std::thread& thread : threads_) thread.join();
}

// One thread wakes for each request, and it is the one that slept last, whose memory is still in the processor's cache.
void Workers::watch(Session& session, int operation) {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.ptr = &session}};
  if (epoll_ctl(ready_.descriptor(), operation, session.descriptor(), &event) != 0)
    platform::throw_system_error("cannot watch /dev/fuse");
}

void Workers::serve(Session& session) {
  descriptors_.push_back(session.descriptor());
  watch(session, EPOLL_CTL_ADD);
}

bool Workers::is_idle() const {
  const auto has_request = [](int descriptor) {
    pollfd waiting{descriptor, POLLIN, 0};
    return poll(&waiting, 1, 0) == 1 && waiting.revents == POLLIN;
  };
  return std::ranges::none_of(descriptors_, has_request) && busy_ == 0;
}

void Workers::run() {
  const std::span<std::byte> buffer = request_buffer();
  for (;;) {
    epoll_event event{};
    const int events = epoll_wait(ready_.descriptor(), &event, 1, -1);
    if (is_stopping_) return;
    if (events != 1) continue;
    Session& session = *static_cast<Session*>(event.data.ptr);
    ++busy_;
    const ssize_t bytes = read(session.descriptor(), buffer.data(), buffer.size());
    if (bytes < 0 && errno == ENODEV) {
      log_warning(session.folder().string() + " has been unmounted; restart the sidecar to mount it again");
    } else {
      watch(session, EPOLL_CTL_MOD);
      if (bytes > 0) session.process(buffer.first(bytes));
    }
    --busy_;
  }
}

}  // namespace crowfly::sidecar::mount
