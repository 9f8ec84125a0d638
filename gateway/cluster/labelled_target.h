#pragma once

#include <memory>
#include <optional>
#include <string>

#include "layout/label.h"
#include "protocol/data/messages.h"
#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// One path, connected for as long as it takes to look at its labels. Calls block, and throw std::runtime_error.
class LabelledTarget {
 public:
  LabelledTarget(const fabric::Address& address, const fabric::ConnectOptions& options);

  const std::string& url() const { return url_; }
  uint64_t blocks() const { return queue_->limits().capacity_bytes / layout::kBlockBytes; }
  fabric::Health health() const { return queue_->health(); }

  std::optional<layout::Label> label();
  bool is_blank();
  void write_labels(const layout::Label& label);

  void read(uint64_t first_block, std::span<std::byte> blocks);
  void write_durably(uint64_t first_block, std::span<std::byte> blocks);

 private:
  std::string url_;
  std::unique_ptr<fabric::Queue> queue_;
};

// Calls `visit` on the first path that leads to the device and where it does not throw. False if there is none.
bool visit_labelled(const layout::ClusterId& cluster, const protocol::Device& device,
                    const fabric::ConnectOptions& options,
                    const std::function<void(LabelledTarget&, layout::Label)>& visit);

}  // namespace crowfly::gateway
