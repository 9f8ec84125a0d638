#pragma once

// The Unix socket at which the SDK finds its node's sidecar.

#include <optional>
#include <string>

#include "layout/ids.h"
#include "platform/socket.h"
#include "sdk/client/sidecar/pool_stream.h"

namespace crowfly::client {

inline constexpr std::string_view kNoSocket = "off";

struct LocalSocket {
  // An abstract name, which the containers of a pod share, and which ends with its process. Anybody may take any name,
  // so each end checks the other. It is the cluster's for this process's user, or else for every user.
  static LocalSocket usual(const layout::ClusterId& cluster, bool is_for_all);

  platform::Endpoint endpoint() const;  // Throws platform::Error if the name is too long.
  PoolStream::Binding binding() const;

  std::string name;  // A path, or an abstract name after an "@".
};

// Of the process at the other end.
bool is_own_user(const platform::Descriptor& socket);

}  // namespace crowfly::client
