#pragma once

// Batches by plain S3, whose objects have no layouts.

#include <string>
#include <vector>

#include "crowfly/batch.h"
#include "sdk/client/context.h"

namespace crowfly::client {

// With a HEAD for each key, several at a time.
BatchContents plain_batch(Context& context, const BatchRequest& request);
BatchContents plain_batch(const std::string& bucket, const std::vector<ListedObject>& listed);

}  // namespace crowfly::client
