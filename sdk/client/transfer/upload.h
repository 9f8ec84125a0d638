#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "crowfly/requests.h"
#include "sdk/client/context.h"

namespace crowfly::client {

// An object's bytes on their way, in order, by one path. Destroying it waits for what is in flight, and gives the
// object up unless it was committed. After an error it may only be destroyed.
class Upload {
 public:
  virtual ~Upload() = default;

  // `bytes` must stay as they are until released() has passed them.
  virtual void write(std::span<const std::byte> bytes) = 0;
  // How many of the bytes written are no longer needed, after waiting until that is at least `wanted`.
  virtual uint64_t released(uint64_t wanted) = 0;
  virtual PutResult commit() = 0;
};

// Both require exactly request.size bytes, if that is set. This one throws FallbackNeeded before it takes any, or
// never.
std::unique_ptr<Upload> open_direct_upload(Context& context, const PutRequest& request);
std::unique_ptr<Upload> open_plain_upload(Context& context, const PutRequest& request);

}  // namespace crowfly::client
