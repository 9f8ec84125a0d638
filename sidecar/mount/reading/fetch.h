#pragma once

#include <functional>
#include <memory>

#include "crowfly/error.h"
#include "sdk/client/clock.h"
#include "sdk/client/transfer/operation.h"
#include "sidecar/mount/budgets.h"

namespace crowfly::sidecar::mount {

// A block that is filled before its bytes are asked for. Any thread may call it.
class Fetch {
 public:
  using Start = std::function<std::unique_ptr<client::Operation>(std::byte* block, const std::stop_token&)>;

  Fetch(Block block, Start start) : block_(std::move(block)), start_(std::move(start)) {}
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch() { stop_.request_stop(); }

  void start(const Call& call) { advance(call, /*waits=*/false); }
  // Null if it failed, which is no error yet: the caller reads the bytes itself.
  const std::byte* wait(const Call& call) { return advance(call, /*waits=*/true) ? block_.get() : nullptr; }

 private:
  bool advance(const Call& call, bool waits) {
    const auto lock = waits ? call.lock(mutex_) : std::unique_lock(mutex_, std::try_to_lock);
    if (!lock) return false;
    const auto stopping = call.pass_stop_to(stop_);
    try {
      if (const Start begin = std::exchange(start_, nullptr)) read_ = begin(block_.get(), stop_.get_token());
      if (waits && read_) {
        std::exchange(read_, nullptr)->finish();
        has_arrived_ = true;
      }
    } catch (const Error&) {
      client::throw_if_stopped(call.stop());
    }
    return has_arrived_;
  }

  const Block block_;
  std::timed_mutex mutex_;
  Start start_;
  std::stop_source stop_;
  std::unique_ptr<client::Operation> read_;  // After the block, which it may still be filling.
  bool has_arrived_ = false;
};

}  // namespace crowfly::sidecar::mount
