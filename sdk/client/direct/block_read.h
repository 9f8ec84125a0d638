#pragma once

#include <future>
#include <memory>
#include <optional>
#include <span>

#include "sdk/client/context.h"

namespace crowfly::client {

// A range of a layout on its way from the devices. Destroying it waits until nothing touches the buffer.
class BlockRead {
 public:
  // Starts the read. Requires a range within the object. After a stop, neither settle() nor destruction takes long.
  BlockRead(Context& context, LeasedLayoutPtr leased, uint64_t offset, std::span<std::byte> buffer,
            std::stop_token stop);
  BlockRead(const BlockRead&) = delete;
  BlockRead& operator=(const BlockRead&) = delete;
  ~BlockRead();

  // Returns once the buffer holds verified bytes that a lease covers. Throws Error, or FallbackNeeded if a device is
  // out of reach. At most once. `counted_bytes` is for the statistics, where only some of the buffer was asked for.
  void settle(std::optional<uint64_t> counted_bytes = {});

  bool is_idle() const {
    return !outcome_.valid() || outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  uint64_t offset() const { return offset_; }
  std::span<std::byte> buffer() const { return buffer_; }

 private:
  struct Outcome {
    std::exception_ptr error;
    layout::Instant completed_at;
  };

  void start();

  Context& context_;
  LeasedLayoutPtr leased_;
  const uint64_t offset_;
  const std::span<std::byte> buffer_;
  const std::stop_token stop_;
  std::shared_ptr<const protocol::DeviceList> devices_;  // As they were when it started.
  std::future<Outcome> outcome_;
};

}  // namespace crowfly::client
