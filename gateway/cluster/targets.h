#pragma once

#include <string>
#include <vector>

#include "sdk/fabric/queue.h"

namespace crowfly::gateway {

// The paths that the gateway's settings lead to.
struct Targets {
  // Asks each discovery controller among `given`. It blocks.
  static Targets find(const std::vector<fabric::Address>& given, const fabric::ConnectOptions& connect);

  // Whether its namespace has a URL of its own in the settings, rather than only having been discovered.
  bool names(const fabric::Address& path) const;

  std::vector<fabric::Address> paths;
  std::vector<fabric::Address> named;
  std::vector<std::string> failures;  // Of discovery addresses.
};

}  // namespace crowfly::gateway
