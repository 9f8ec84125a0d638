#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "crowfly/streams.h"
#include "sdk/client/transfer/operation.h"

namespace crowfly::client {

// Bytes of one object that are fetched before they are asked for. Any thread may call it.
class Prefetched {
 public:
  using Start = std::function<std::unique_ptr<Operation>(const ReadRange&, const std::stop_token&)>;
  class Window;

  struct Hit {
    std::shared_ptr<Window> window;
    ReadRange range;

    // False if the window could not be read, which is no error yet.
    bool fill() const;
    void stop() const;
  };

  // `room` is shared by all of a client's objects.
  Prefetched(std::atomic<uint64_t>& room, Start start) : room_(room), start_(std::move(start)) {}
  ~Prefetched();

  // Returns how many of the bytes, from the first on, there was room for.
  uint64_t add(uint64_t offset, uint64_t length);
  // Told of each read before it is made, and keeps ahead of small ones that follow one another.
  void follow(uint64_t offset, uint64_t length, uint64_t object_bytes);
  // Splits a range into what is here and what is not. A window is given up with its last byte.
  void take(ReadRange range, std::vector<Hit>& hits, std::vector<ReadRange>& misses);

 private:
  struct Entry {
    std::shared_ptr<Window> window;
    uint64_t request = 0;  // Which call of add() last wanted it; 0 for a guess of follow().
  };
  using Entries = std::map<uint64_t, Entry>;  // By where they end.

  uint64_t cover(uint64_t offset, uint64_t end, uint64_t request);
  bool evict_before(uint64_t request);
  uint64_t claim(uint64_t bytes, uint64_t request);

  std::atomic<uint64_t>& room_;
  const Start start_;
  std::mutex mutex_;
  Entries entries_;
  uint64_t requests_ = 0;
  // Of the latest reads that followed one another.
  uint64_t streak_start_ = 0;
  uint64_t streak_end_ = 0;
  uint64_t streak_reads_ = 0;
  uint64_t guessed_end_ = 0;
};

}  // namespace crowfly::client
