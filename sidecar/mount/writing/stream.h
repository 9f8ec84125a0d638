#pragma once

#include <deque>
#include <functional>

#include "sdk/client/transfer/upload.h"
#include "sidecar/mount/budgets.h"

namespace crowfly::sidecar::mount {

// An upload that outlasts the calls which feed it, through a few blocks of the pool. Destroying it gives the object up
// unless it was committed. One thread at a time may use it.
class Stream {
 public:
  using Open = std::function<std::unique_ptr<client::Upload>(const PutRequest&)>;

  // For a file that is being written, and may stay open for any time. Null if the pool or the direct path says no.
  static std::unique_ptr<Stream> try_open(client::Context& context, BlockPool& pool, PutRequest request, Call& call);
  // For a commit, which waits for its blocks.
  static std::unique_ptr<Stream> open(BlockPool& pool, PutRequest request, const Open& open, Call& call);
  ~Stream() { stop_.request_stop(); }

  const PutRequest& request() const { return request_; }
  uint64_t size() const { return sent_ + filled_; }
  void write(std::span<const std::byte> bytes, Call& call);
  // Requires a stream from try_open(), and a range within its size.
  void read(uint64_t offset, std::span<std::byte> buffer, const Call& call);
  PutResult commit(const Call& call);

 private:
  Stream(BlockPool& pool, std::deque<Block> blocks, PutRequest request, const Open& open, const Call& call);
  void send();

  BlockPool& pool_;
  std::deque<Block> blocks_;  // The last is being filled. The others are in flight, the oldest first, or not yet used.
  std::stop_source stop_;
  PutRequest request_;
  std::unique_ptr<client::Upload> upload_;  // After the blocks, which it may still be reading.
  uint64_t sent_ = 0;
  size_t filled_ = 0;
};

}  // namespace crowfly::sidecar::mount
