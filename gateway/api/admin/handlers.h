#pragma once

// The routes beneath `crowfly admin`. routing/route_table.cpp says which requests reach each.

#include "gateway/access/audit_log.h"
#include "gateway/access/directory.h"
#include "gateway/api/call.h"
#include "gateway/auth/host_names.h"
#include "gateway/cluster/enroller.h"
#include "gateway/monitoring/cluster_health.h"
#include "gateway/recovery/snapshotter.h"
#include "gateway/space/fencer.h"

namespace crowfly::gateway::api {

struct AdminServices {
  Catalog& catalog;
  access::Directory& directory;
  const access::AuditLog& audit;
  const Keyring& keyring;
  auth::HostNames& host_names;
  Arenas& arenas;
  Fencer& fencer;
  Enroller& enroller;
  Snapshotter& snapshotter;
  const ClusterHealth& health;
  std::function<void(const std::string& database)> on_moved;  // Once the catalog has.
};

using AdminHandler = Task<>(Call& call, const AdminServices& services);

// access_keys.cpp
AdminHandler list_keys, create_key, set_key, rotate_key, delete_key;
// admin.cpp
AdminHandler status, list_quarantine, release_quarantine, check_catalog, set_redundancy, change_device, add_device,
    begin_scrub, list_lost, take_snapshot, send_backup, move_catalog, resume_writes;
// pools.cpp
AdminHandler list_pools, create_pool, extend_pool, delete_pool;
// tenants.cpp
AdminHandler list_tenants, create_tenant, set_tenant, delete_tenant, list_usage, set_quota, set_cache, read_audit_log;

}  // namespace crowfly::gateway::api
