#pragma once

#include <span>

#include "sdk/client/context.h"

namespace crowfly::client {

struct Member {
  PutRequest request;
  std::span<const std::byte> bytes;
  PutResult* result = nullptr;
};

// Stores all of some small objects or none, by one reservation, Flush and commit. They must be of one bucket, and
// within the protocol's limits. False if only some ask for encryption, or there are no runs of free space so long.
// Throws Error or FallbackNeeded.
bool upload_batch(Context& context, std::span<const Member> members, const std::stop_token& stop);

}  // namespace crowfly::client
