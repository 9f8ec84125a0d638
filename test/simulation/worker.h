#pragma once

#include <deque>

#include "crowfly/client.h"
#include "test/simulation/os/scheduler.h"
#include "test/simulation/payloads.h"

namespace crowfly::simulation {

inline constexpr const char* kBucket = "bucket";
inline constexpr const char* kCacheBucket = "cache";
inline constexpr uint64_t kCacheBytes = 1 << 20;

inline bool is_cached(const std::string& key) { return key.starts_with("cached-"); }
inline const char* bucket_of(const std::string& key) { return is_cached(key) ? kCacheBucket : kBucket; }

// What all the clients have done. It outlives those that are killed.
struct Ledger {
  Payloads payloads;
  std::map<std::string, std::deque<Operation>> histories;  // By key.
  std::vector<MultipartUpload> uploads;
};

// One thread's use of the SDK. It verifies all that it reads, and enters each call in the ledger.
class Worker {
 public:
  Worker(Client client, const Config& config, Time lease, Ledger& ledger);

  void do_something();

  // These throw what the SDK throws.
  void get(const std::string& key);
  void put(const std::string& key);
  void remove(const std::string& key);

 private:
  void get_range(const std::string& key);
  void read_slowly(const std::string& key);
  void read_batch(const std::string& key);
  void put_two(const std::string& key);
  void stream(const std::string& key);
  void put_in_parts(const std::string& key);
  void copy(const std::string& key);

  const std::string& any_key(bool in_cache) const;
  Time start_of_read() const;
  void note_read(const std::string& key, Value value, Time began, Time ended = now());
  // Nothing, and a read of that, if the call finds no such key.
  template <class Call>
  auto find(const std::string& key, const Call& call) -> std::optional<decltype(call())>;
  // The call says whether it took the direct path, on which a retry cannot write twice.
  void write(const std::string& key, Operation::Kind kind, Value value, const std::function<bool()>& call);
  std::span<std::byte> lend(Bytes bytes);
  void take_back_buffers();

  Client client_;
  const Config& config_;
  const Time lease_;
  Ledger& ledger_;
  std::stop_token stop_;
  std::deque<Bytes> lent_;
  std::deque<Bytes> returned_;
};

}  // namespace crowfly::simulation
