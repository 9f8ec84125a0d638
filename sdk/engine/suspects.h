#pragma once

#include <mutex>
#include <set>
#include <vector>

#include "protocol/data/messages.h"

namespace crowfly::engine {

// The blobs in which reads have met damage, until they are passed on. Any thread may call it.
class Suspects {
 public:
  // When it is full they are dropped: the next read, or a scrub, finds them again.
  void add(const layout::BlobVersion& blob) {
    const std::lock_guard lock(mutex_);
    if (blobs_.size() < protocol::kMaxReportedBlobs) blobs_.insert(blob);
  }

  std::vector<layout::BlobVersion> take() {
    const std::lock_guard lock(mutex_);
    std::vector<layout::BlobVersion> taken(blobs_.begin(), blobs_.end());
    blobs_.clear();
    return taken;
  }

 private:
  std::mutex mutex_;
  std::set<layout::BlobVersion> blobs_;
};

}  // namespace crowfly::engine
