#pragma once

// The layout protocol's routes. routing/route_table.cpp says which requests reach each.

#include "gateway/api/call.h"
#include "gateway/auth/host_names.h"
#include "gateway/auth/keyring.h"
#include "gateway/cluster/device_registry.h"
#include "gateway/monitoring/metrics.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway::api {

struct DirectServices {
  Catalog& catalog;
  Arenas& arenas;
  const DeviceRegistry& registry;
  auth::HostNames& host_names;
  const Keyring& keyring;
  Metrics& metrics;
  std::chrono::milliseconds lease;
};

using DirectHandler = Task<>(Call& call, const DirectServices& services);

// reading.cpp
DirectHandler list_devices, pool_keys, get_batch, list_batch, renew, hold, report_damage;
// rename.cpp
DirectHandler rename_objects;
// writing.cpp
DirectHandler reserve, extend, commit, reserve_batch, commit_batch, release;

// The catalog leaves these two for the gateway.
template <class Reply>
void add_lease(Reply& reply, const DirectServices& services) {
  reply.lease = services.lease;
  reply.cluster = services.registry.cluster();
}

}  // namespace crowfly::gateway::api
