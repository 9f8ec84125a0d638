#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>

struct fuse_req;

namespace crowfly::sidecar::mount {

// flock(2), by st_ino. The kernel's own locks are on a node, and so would not hold from one version to the next. A
// request that must wait is put aside, and takes no thread. Any thread may call it.
class Locks {
 public:
  // Replies now or later. `owner` is the handle, and `operation` is flock(2)'s.
  void change(uint64_t number, const void* owner, int operation, fuse_req* request);
  void release(uint64_t number, const void* owner);
  // Ends the waits that a signal has interrupted, or all of them.
  void end_waits(bool all);

 private:
  struct Lock {
    const void* owner = nullptr;
    bool is_exclusive = false;
    fuse_req* waiting = nullptr;  // Null once it is held.
  };
  using Queue = std::list<Lock>;

  static bool is_blocked(const Queue& queue, const Lock& wanted);
  static void drop(Queue& queue, const void* owner);
  static void grant(Queue& queue);

  std::mutex mutex_;
  std::map<uint64_t, Queue> files_;
};

}  // namespace crowfly::sidecar::mount
