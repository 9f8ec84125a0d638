#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sdk/client/sidecar/poller.h"
#include "sdk/client/sidecar/pool_stream.h"
#include "sdk/engine/chunk_cache.h"

namespace crowfly::client {

// One sidecar's cache, for one pool. It connects when there is something to ask. Any thread may call it, and it must be
// owned by a shared_ptr. Every read must have ended before its poller is destroyed.
//
// 1. Whatever goes wrong, a read ends as Fault::uncached, and the caller turns to the device.
// 2. After a failure it takes no reads for a while, which doubles each time.
// 3. A sidecar that was slow must then answer a ping before another read waits for it.
class ChunkClient final : public engine::ChunkCache,
                          public Poller::Socket,
                          public std::enable_shared_from_this<ChunkClient> {
 public:
  struct Connection {
    std::unique_ptr<PoolStream> stream;
    std::chrono::milliseconds lifetime{};  // It is then replaced, before its key is too old.
  };
  // Both are called on the poller's thread. `dial` does not block, and throws platform::Error.
  using Dial = std::function<Connection()>;
  using OnFailure = std::function<void(const std::string& cause)>;

  ChunkClient(Poller& poller, Dial dial, OnFailure on_failure);

  bool takes_reads();
  void fetch(const engine::StoredRead& read, engine::Done done) override;
  void discard(const engine::ChunkRange& range) override;

 private:
  struct Pending {
    engine::StoredRead read;
    engine::Done done;  // Null once it was stopped; its answer is then skipped.
  };

  struct Answered {
    engine::ChunkRange range;
    platform::Clock::time_point at;
  };

  void advance() override;
  void tick() override;

  void flush_soon();
  void connect();
  void send();
  void receive();
  void take_answer();
  void queue(const protocol::ChunkQuery& query);
  bool take_recent_answer(const engine::ChunkRange& range);
  void end_stopped_reads();
  void close();
  void fail(const std::string& cause, bool was_slow);

  Poller& poller_;
  const Dial dial_;
  const OnFailure on_failure_;
  std::atomic<platform::Clock::time_point> retry_at_{};
  std::atomic<bool> was_slow_ = false;
  std::atomic<bool> is_probing_ = false;

  // Only the poller's thread uses the rest.
  std::unique_ptr<PoolStream> stream_;
  platform::Clock::time_point retires_at_;
  bool is_flush_posted_ = false;
  std::deque<Pending> waiting_;
  std::map<uint32_t, Pending> sent_;
  uint32_t last_tag_ = 0;
  std::vector<std::byte> outbox_;
  protocol::ChunkAnswer::Wire head_{};
  size_t head_bytes_ = 0;
  std::optional<uint32_t> receiving_;  // The tag of the answer whose bytes are arriving.
  size_t received_bytes_ = 0;
  bool awaits_pong_ = false;
  int ticks_without_pong_ = 0;
  int ticks_without_answer_ = 0;
  std::chrono::milliseconds backoff_{};
  std::deque<Answered> answered_;  // The latest few.
  int bad_answers_ = 0;
  platform::Clock::time_point bad_since_;
};

}  // namespace crowfly::client
