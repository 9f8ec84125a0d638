#pragma once

#include "crowfly/batch.h"
#include "sdk/client/transfer/open_batch.h"

namespace crowfly::client {

// See ObjectBatch::read_async.
std::unique_ptr<Operation> read_objects(std::shared_ptr<OpenBatch> batch, std::span<const ObjectRead> reads,
                                        std::stop_token stop);

}  // namespace crowfly::client
