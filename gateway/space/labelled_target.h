#pragma once

#include <memory>
#include <optional>
#include <string>

#include "layout/label.h"
#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// One path, connected for as long as it takes to look at its labels. Calls block, and throw std::runtime_error.
class LabelledTarget {
 public:
  LabelledTarget(const fabric::Address& address, const fabric::ConnectOptions& options);

  const std::string& url() const { return url_; }
  uint64_t blocks() const { return queue_->limits().capacity_bytes / layout::kBlockBytes; }

  std::optional<layout::Label> label();
  bool is_blank();
  void write_labels(const layout::Label& label);

 private:
  std::string url_;
  std::unique_ptr<fabric::Queue> queue_;
};

}  // namespace crowfly::gateway
