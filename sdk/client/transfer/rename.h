#pragma once

#include "crowfly/requests.h"
#include "sdk/client/context.h"

namespace crowfly::client {

std::vector<CopyResult> rename_objects(Context& context, const RenameRequest& request);

}  // namespace crowfly::client
