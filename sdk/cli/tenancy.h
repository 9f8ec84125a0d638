// The commands that manage tenants, keys, quotas and pools.
#pragma once

#include "crowfly/client.h"
#include "protocol/admin/tenancy.h"
#include "sdk/cli/console.h"

namespace crowfly::cli {

void change_tenant(const Client& client, Console& console, const std::string& verb,
                   const protocol::TenantChange& change);
void delete_tenant(const Client& client, Console& console, const std::string& name);
void list_tenants(const Client& client, Console& console, const std::string& tenant);

void change_key(const Client& client, Console& console, const std::string& verb, const protocol::KeyChange& change);
void list_keys(const Client& client, Console& console, const std::string& tenant);

void set_quota(const Client& client, Console& console, protocol::QuotaChange change);  // Its bucket is a URL.
void list_usage(const Client& client, Console& console, const std::string& tenant);

void manage_pools(const Client& client, Console& console, std::string_view route, const protocol::PoolChange& change);
void show_audit_log(const Client& client, Console& console, uint32_t last);

}  // namespace crowfly::cli
