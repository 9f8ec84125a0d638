#pragma once

#include <span>

#include "crowfly/requests.h"
#include "sdk/client/context.h"

namespace crowfly::client {

// By plain S3 alone, and of no version but the one that `settled` describes.
GetResult download_plain(Context& context, const GetRequest& request, const ObjectInfo& settled,
                         std::span<std::byte> buffer);

}  // namespace crowfly::client
