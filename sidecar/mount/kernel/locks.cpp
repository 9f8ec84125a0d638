#include "sidecar/mount/kernel/locks.h"

#include <fuse_lowlevel.h>

#include <algorithm>
#include <cerrno>

namespace crowfly::sidecar::mount {
namespace {

constexpr size_t kMaxLocks = 10'000;
constexpr int kLongestDeadlock = 10;
// The kernel releases a handle only after close(2) has returned, so a lock that is about to end may seem to be held.
constexpr Instant kReleaseTime = 100ms;

void reply_to_test(fuse_req* request, const Lock& found) {
  const struct flock range{
      .l_type = static_cast<short>(found.type),
      .l_start = static_cast<off_t>(found.first),
      .l_len = static_cast<off_t>(found.last == Lock::kEndOfFile ? 0 : found.last - found.first + 1),
      .l_pid = found.process};
  fuse_reply_lock(request, &range);
}

}  // namespace

const Lock* Locks::find_conflict(const Lock& wanted) const {
  const auto file = held_.find(wanted.file);
  if (file == held_.end() || wanted.type == F_UNLCK) return nullptr;
  const auto found = std::ranges::find_if(file->second, [&](const Lock& held) {
    return held.is_flock == wanted.is_flock && held.owner != wanted.owner && held.first <= wanted.last &&
           wanted.first <= held.last && (held.type == F_WRLCK || wanted.type == F_WRLCK);
  });
  return found == file->second.end() ? nullptr : &*found;
}

bool Locks::would_deadlock(const Lock& wanted) const {
  const Lock* holder = wanted.is_flock ? nullptr : find_conflict(wanted);
  for (int step = 0; holder != nullptr && step < kLongestDeadlock; ++step) {
    if (holder->owner == wanted.owner) return true;
    const auto next = std::ranges::find_if(waiters_, [holder](const Waiter& one) {
      return one.mode == Mode::wait && !one.wanted.is_flock && one.wanted.owner == holder->owner;
    });
    holder = next == waiters_.end() ? nullptr : find_conflict(next->wanted);
  }
  return false;
}

// To unlock the middle of a lock makes two of it.
bool Locks::may_add_one(const Lock& wanted) const {
  if (wanted.type != F_UNLCK) return true;
  const auto file = held_.find(wanted.file);
  return file != held_.end() && std::ranges::any_of(file->second, [&](const Lock& held) {
           return !held.is_flock && held.owner == wanted.owner && held.first < wanted.first && wanted.last < held.last;
         });
}

// It replaces what its owner had in the range, and joins neighbours of its type.
void Locks::apply(Lock wanted) {
  std::list<Lock>& locks = held_[wanted.file];
  count_ -= locks.size();
  const Lock asked = wanted;
  for (auto held = locks.begin(); held != locks.end();) {
    const bool touches = held->first <= asked.last + 1 && asked.first <= held->last + 1;
    if (held->is_flock != asked.is_flock || held->owner != asked.owner || !touches) {
      ++held;
      continue;
    }
    if (held->type == asked.type) {
      wanted.first = std::min(wanted.first, held->first);
      wanted.last = std::max(wanted.last, held->last);
    } else {
      if (held->first < asked.first) locks.insert(held, *held)->last = asked.first - 1;
      if (held->last > asked.last) locks.insert(held, *held)->first = asked.last + 1;
    }
    held = locks.erase(held);
  }
  if (wanted.type != F_UNLCK) locks.push_back(wanted);
  count_ += locks.size();
  if (locks.empty()) held_.erase(wanted.file);
}

// False if it must wait on.
bool Locks::answer(const Waiter& waiter) {
  const Lock* conflict = find_conflict(waiter.wanted);
  if (conflict != nullptr) {
    if (waiter.mode == Mode::wait || now() < std::min(conflict->closed_at, waiter.asked_at) + kReleaseTime)
      return false;
  }
  if (waiter.mode == Mode::test) {
    reply_to_test(waiter.request, conflict != nullptr ? *conflict : Lock{});
  } else if (conflict != nullptr) {
    fuse_reply_err(waiter.request, EAGAIN);
  } else if (count_ >= kMaxLocks && may_add_one(waiter.wanted)) {
    fuse_reply_err(waiter.request, ENOLCK);
  } else {
    apply(waiter.wanted);
    fuse_reply_err(waiter.request, 0);
  }
  return true;
}

// One that is granted may turn its owner's write lock into a read lock, and so let an earlier one in.
void Locks::wake(uint64_t file) {
  while (waiters_.remove_if([&](const Waiter& one) { return one.wanted.file == file && answer(one); }) > 0) {
  }
}

void Locks::request(const Lock& wanted, Mode mode, fuse_req* request) {
  const std::lock_guard guard(mutex_);
  // flock(2) gives up the old lock even if it cannot have the new.
  if (wanted.is_flock) apply({.file = wanted.file, .owner = wanted.owner, .is_flock = true});
  if (mode == Mode::wait && would_deadlock(wanted)) {
    fuse_reply_err(request, EDEADLK);
  } else if (const Waiter waiter{wanted, mode, request}; !answer(waiter)) {
    waiters_.push_back(waiter);
  }
  wake(wanted.file);
}

bool Locks::is_locked(uint64_t file) {
  const std::lock_guard guard(mutex_);
  return held_.contains(file);
}

void Locks::close(uint64_t file, uint64_t owner, const void* handle) {
  const std::lock_guard guard(mutex_);
  const auto locks = held_.find(file);
  if (locks == held_.end()) return;
  for (Lock& held : locks->second) {
    if (held.handle == handle) held.closed_at = now();
  }
  apply({.file = file, .owner = owner});
  wake(file);
}

void Locks::release(uint64_t file, const void* handle) {
  const std::lock_guard guard(mutex_);
  const auto locks = held_.find(file);
  if (locks == held_.end()) return;
  count_ -= locks->second.remove_if([handle](const Lock& held) { return held.handle == handle; });
  if (locks->second.empty()) held_.erase(locks);
  wake(file);
}

void Locks::end_waits(bool all) {
  const std::lock_guard guard(mutex_);
  waiters_.remove_if([&](const Waiter& one) {
    if (!all && one.mode != Mode::wait) return answer(one);
    const bool ends = all || fuse_req_interrupted(one.request) != 0;
    if (ends) fuse_reply_err(one.request, all ? ENOTCONN : EINTR);
    return ends;
  });
}

}  // namespace crowfly::sidecar::mount
