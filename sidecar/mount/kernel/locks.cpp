#include "sidecar/mount/kernel/locks.h"

#include <fuse_lowlevel.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace crowfly::sidecar::mount {

bool Locks::is_blocked(const Queue& queue, const Lock& wanted) {
  return std::ranges::any_of(queue, [&](const Lock& other) {
    return other.waiting == nullptr && other.owner != wanted.owner && (other.is_exclusive || wanted.is_exclusive);
  });
}

void Locks::drop(Queue& queue, const void* owner) {
  std::erase_if(queue, [owner](const Lock& one) { return one.owner == owner && one.waiting == nullptr; });
}

void Locks::grant(Queue& queue) {
  for (Lock& one : queue) {
    if (one.waiting != nullptr && !is_blocked(queue, one)) fuse_reply_err(std::exchange(one.waiting, nullptr), 0);
  }
}

void Locks::change(uint64_t number, const void* owner, int operation, fuse_req* request) {
  const std::lock_guard guard(mutex_);
  Queue& queue = files_[number];
  drop(queue, owner);
  const Lock wanted{owner, (operation & LOCK_EX) != 0, request};
  if ((operation & LOCK_UN) != 0) {
    fuse_reply_err(request, 0);
  } else if (!is_blocked(queue, wanted)) {
    queue.push_front(wanted);
  } else if ((operation & LOCK_NB) != 0) {
    fuse_reply_err(request, EWOULDBLOCK);
  } else {
    queue.push_back(wanted);
  }
  grant(queue);
  if (queue.empty()) files_.erase(number);
}

void Locks::release(uint64_t number, const void* owner) {
  const std::lock_guard guard(mutex_);
  const auto file = files_.find(number);
  if (file == files_.end()) return;
  drop(file->second, owner);
  grant(file->second);
  if (file->second.empty()) files_.erase(file);
}

void Locks::end_waits(bool all) {
  const std::lock_guard guard(mutex_);
  for (auto& [number, queue] : files_) {
    std::erase_if(queue, [all](const Lock& one) {
      const bool ends = one.waiting != nullptr && (all || fuse_req_interrupted(one.waiting) != 0);
      if (ends) fuse_reply_err(one.waiting, all ? ENOTCONN : EINTR);
      return ends;
    });
  }
}

}  // namespace crowfly::sidecar::mount
