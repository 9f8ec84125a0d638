#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <vector>

#include "platform/async/task.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::sidecar::s3 {

// A budget for bytes on their way. Any thread may call it.
class Memory {
 public:
  static constexpr size_t kBlockBytes = 512 << 10;

  // How badly memory is wanted, and so how much of the budget may be in use once it is given.
  enum class Claim { read_ahead, speed, need };

  // Some of the budget, which it gives back when it goes.
  class Share {
   public:
    Share(Share&& other) noexcept;
    Share& operator=(Share&& other) noexcept;
    ~Share();

    std::span<std::byte> bytes() const { return {storage_.get(), bytes_}; }  // Only of a buffer.
    void resize(size_t bytes);  // Only of what is no buffer. It may overdraw the budget.

   private:
    friend Memory;
    Share(Memory& memory, size_t bytes) : memory_(&memory), bytes_(bytes) {}

    Memory* memory_;
    size_t bytes_;
    engine::AlignedBytes storage_;
  };

  // Waits its turn for as long as others get on. They cannot hold it up by stalling.
  class Wait {
   public:
    explicit Wait(Memory& memory);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

    // Only a few are, so that a newcomer cannot take what another has long waited for.
    bool is_near_the_front() const;
    Task<bool> again(const std::stop_token& stop);  // After a pause. False if it is time to give up.

   private:
    Memory& memory_;
    const std::chrono::steady_clock::time_point began_;
    uint64_t ticket_;
  };

  explicit Memory(size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // For memory that is allocated elsewhere.
  std::optional<Share> reserve(size_t bytes, Claim claim);
  // Of at least `bytes`, which is at most kBlockBytes.
  std::optional<Share> buffer(size_t bytes, Claim claim);
  void note_progress() { last_progress_ = std::chrono::steady_clock::now(); }

 private:
  bool charge(size_t bytes, Claim claim);  // These two require the mutex.
  void free_idle_blocks();

  const size_t budget_bytes_;
  std::atomic<std::chrono::steady_clock::time_point> last_progress_;
  std::mutex mutex_;
  std::set<uint64_t> waiters_;  // Their tickets.
  size_t used_bytes_ = 0;
  std::vector<engine::AlignedBytes> idle_blocks_;  // Kept, since fresh pages cost more than a copy does.
};

}  // namespace crowfly::sidecar::s3
