#pragma once

#include "crowfly/batch.h"
#include "sdk/client/context.h"

namespace crowfly::client {

std::vector<PutResult> put_many(Context& context, const PutObjectsRequest& request);

}  // namespace crowfly::client
