#pragma once

// Asymmetric Namespace Access: how a subsystem with several controllers says which of them to use.

#include <vector>

#include "sdk/fabric/nvme/wire.h"

namespace crowfly::fabric::nvme {

enum class PathState { optimized, non_optimized, standby };

bool means_standby(Status status);

// The log of one controller, as far as it concerns one namespace.
class AnaLog {
 public:
  AnaLog() = default;
  AnaLog(const nvme_id_ctrl& controller, const nvme_id_ns& space);

  bool is_reported() const { return !page_.empty(); }
  Capsule command() const;
  std::span<std::byte> page() { return page_; }
  PathState state() const;  // By the page. Optimized if that does not say.

 private:
  uint32_t group_ = 0;
  std::vector<std::byte> page_;
};

}  // namespace crowfly::fabric::nvme
