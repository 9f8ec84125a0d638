#pragma once

#include <fcntl.h>

#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <mutex>

#include "sidecar/mount/call.h"

struct fuse_req;

namespace crowfly::sidecar::mount {

struct Lock {
  static constexpr uint64_t kEndOfFile = std::numeric_limits<off_t>::max();

  uint64_t file = 0;             // st_ino.
  uint64_t owner = 0;            // The kernel's name for a descriptor table, or for an open file description.
  const void* handle = nullptr;  // The one that it was taken through.
  bool is_flock = false;         // These never meet fcntl(2)'s.
  int type = F_UNLCK;
  uint64_t first = 0;
  uint64_t last = kEndOfFile;
  pid_t process = 0;
  Instant closed_at{};  // When a descriptor of its handle last was.
};

// The locks of flock(2) and fcntl(2). The kernel's own are on a node, and so would not hold from one version to the
// next. A request that must wait is put aside, and takes no thread. Any thread may call it.
class Locks {
 public:
  enum class Mode { test, try_once, wait };

  void request(const Lock& wanted, Mode mode, fuse_req* request);  // Replies now or later.
  bool is_locked(uint64_t file);
  // A process has closed a descriptor, which ends all its POSIX locks on the file.
  void close(uint64_t file, uint64_t owner, const void* handle);
  void release(uint64_t file, const void* handle);
  // Ends the waits that a signal has interrupted or whose time is up, or all of them.
  void end_waits(bool all);

 private:
  struct Waiter {
    Lock wanted;
    Mode mode = Mode::wait;
    fuse_req* request = nullptr;
    Instant asked_at = now();
  };

  const Lock* find_conflict(const Lock& wanted) const;
  bool would_deadlock(const Lock& wanted) const;
  bool may_add_one(const Lock& wanted) const;
  void apply(Lock wanted);
  bool answer(const Waiter& waiter);
  void wake(uint64_t file);

  std::mutex mutex_;
  std::map<uint64_t, std::list<Lock>> held_;  // By file. One owner's never overlap.
  size_t count_ = 0;                          // Of those.
  std::list<Waiter> waiters_;
};

}  // namespace crowfly::sidecar::mount
