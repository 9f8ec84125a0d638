#pragma once

#include <string>
#include <vector>

#include "protocol/data/messages.h"
#include "sdk/fabric/queue.h"

namespace crowfly::client {
struct Context;
}

namespace crowfly::cli {

struct Finding {
  enum class Level {
    ok,
    warning,  // It works, but slower or with less to fall back on.
    problem,
  };

  static Finding ok(std::string check, std::string text) { return {Level::ok, std::move(check), std::move(text), ""}; }

  Level level = Level::ok;
  std::string check;
  std::string text;
  std::string remedy;  // For all but `ok`.
};
using Findings = std::vector<Finding>;

// This node's RDMA devices, ports, GIDs, MTUs and limit on locked memory. They matter only if `is_wanted`.
Findings check_rdma(bool is_wanted);

// Each of a device's paths: its reach, label, limits, Flush and fence probe. It writes nothing.
Findings check_paths(const layout::ClusterId& cluster, const protocol::Device& device, fabric::ConnectOptions connect);

// Whether the SDK would find a sidecar, and whether that accepts each of the key's pools.
Findings check_sidecar(client::Context& context, const layout::ClusterId& cluster);

// Whether this user could mount a bucket. It matters only where the sidecar is installed.
Finding check_fuse();

}  // namespace crowfly::cli
