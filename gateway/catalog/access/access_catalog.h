#pragma once

#include <functional>

#include "gateway/catalog/records.h"
#include "gateway/catalog/tenant_records.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

class Database;

// Tenants, keys, policies and quotas.
class AccessCatalog {
 public:
  explicit AccessCatalog(Database& database) : database_(database) {}

  Future<> refresh();  // version() then knows of all that was committed before this call, as it does after any read.
  // What find_key(), find_lineage() and bucket_rules() gave, but for usage, stands while this stays the same. Nothing
  // while it changes.
  std::optional<uint64_t> version() const;
  Future<std::optional<KeyHolder>> find_key(std::string id);
  Future<Lineage> find_lineage(TenantId tenant);
  Future<BucketRules> bucket_rules(BucketName name);
  // `check` is given each bucket's policy, on another thread, and may throw to refuse.
  Future<TenantRecord> create_tenant(protocol::TenantChange tenant,
                                     std::function<void(std::string_view bucket, std::string_view policy)> check);
  Future<TenantRecord> change_tenant(protocol::TenantChange change);
  Future<std::vector<std::string>> delete_tenant(std::string name);  // With its keys, whose ids it gives.
  Future<std::vector<TenantRecord>> list_tenants(TenantRange range, std::string after, size_t limit);
  Future<> create_key(KeyRecord key);
  // `check` and `change` are called on another thread, and may throw to refuse. Null stands for a key that is not
  // there.
  Future<KeyRecord> change_key(std::string id, std::function<void(KeyRecord*)> change);
  Future<KeyRecord> delete_key(std::string id, std::function<void(KeyRecord*)> check);
  Future<std::vector<KeyRecord>> list_keys(TenantRange range, std::string after, size_t limit);

  // Quotas.
  Future<protocol::BucketUsage> set_quota(BucketName bucket, protocol::QuotaChange change);
  Future<std::vector<protocol::BucketUsage>> list_usage(TenantRange range, std::string after, size_t limit);

  // Sets or removes one of the documents in BucketRules. `check`, if there is one, is called on another thread, and may
  // throw to refuse.
  Future<> put_rule(BucketName bucket, std::string_view name, std::optional<std::string> value,
                    std::function<void(const BucketRules&)> check = {});

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
