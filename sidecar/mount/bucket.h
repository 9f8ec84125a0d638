#pragma once

#include <memory>
#include <string>

#include "crowfly/client.h"
#include "sdk/client/context.h"

namespace crowfly::sidecar::mount {

// The way to one mount's objects.
struct Bucket {
  std::shared_ptr<client::Context> context;
  std::string name;

  Client s3() const { return Client(context); }
  std::string url(const std::string& key) const { return "s3://" + name + "/" + key; }
};

}  // namespace crowfly::sidecar::mount
