#pragma once

#include <sys/uio.h>

#include <array>
#include <map>

#include "sdk/client/transfer/open_object.h"
#include "sidecar/mount/reading/fetch.h"

namespace crowfly::sidecar::mount {

// Takes a read's bytes, which last only as long as the call to it.
using Deliver = std::function<void(std::span<const iovec> parts)>;

// Reads one version, and keeps ahead of readers that go through it in order. Any thread may call it.
//
// Unlike a Reader's own read-ahead, it gives out its blocks without a copy, and bears with the kernel's reads, which
// are large and arrive out of order.
class ReadAhead {
 public:
  ReadAhead(std::shared_ptr<client::OpenObject> object, Budgets& budgets)
      : object_(std::move(object)),
        memory_(budgets.take_for_open(sizeof *this + object_->footprint())),
        pool_(budgets.read_blocks) {}

  client::OpenObject& object() const { return *object_; }
  // Requires a range of the object that is at most a block long.
  void read(uint64_t offset, size_t length, const Deliver& deliver, const Call& call);
  void read_exactly(uint64_t offset, std::span<std::byte> buffer, const Call& call) const;
  // Gives back the blocks of readers that have stopped.
  void drop_idle();

 private:
  struct Run {
    uint64_t end = 0;
    uint64_t bytes = 0;
    uint64_t fetched_to = 0;
    uint64_t turn = 0;
  };
  struct Ahead {
    std::shared_ptr<Fetch> fetch;
    uint64_t unread = 0;
    Instant touched_at{};
  };

  std::vector<std::shared_ptr<Fetch>> follow(uint64_t offset, uint64_t end);
  std::shared_ptr<Fetch> take(uint64_t offset, uint64_t length);

  const std::shared_ptr<client::OpenObject> object_;
  const Quota::Share memory_;
  BlockPool& pool_;
  std::mutex mutex_;
  std::array<Run, 8> runs_{};  // Several readers may be at different places.
  uint64_t turns_ = 0;
  std::map<uint64_t, Ahead> blocks_;  // By offset.
};

}  // namespace crowfly::sidecar::mount
