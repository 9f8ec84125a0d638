#pragma once

#include "gateway/admin/metrics.h"
#include "gateway/catalog/catalog.h"
#include "gateway/space/roster.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

// What `crowfly admin status` shows. It connects to any device that the gateway is not connected to.
Task<layout::Status> gather_status(Catalog& catalog, engine::Engine& engine, const Metrics& metrics,
                                   const Roster& roster, std::chrono::milliseconds lease);

}  // namespace crowfly::gateway
