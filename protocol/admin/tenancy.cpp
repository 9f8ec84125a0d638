#include "protocol/admin/tenancy.h"

#include "protocol/json_codec.h"

namespace crowfly::protocol {
namespace {

// Absent where there is no limit, since not every JSON reader can hold so large a number.
template <class Io>
void limit_field(Io& io, const char* name, uint64_t& limit) {
  if (Io::kReading) return io.optional(name, limit);
  if (limit != kUnlimited) io.required(name, limit);
}

}  // namespace

void fields(auto& io, Usage& value) {
  CROWFLY_FIELDS(io.required, value, bytes, objects);
  limit_field(io, "quota_bytes", value.quota_bytes);
  limit_field(io, "quota_objects", value.quota_objects);
}

void fields(auto& io, TenantChange& value) {
  io.required("name", value.name);
  CROWFLY_FIELDS(io.optional, value, quota_bytes, quota_objects, priority, pool);
}

void fields(auto& io, Tenant& value) {
  CROWFLY_FIELDS(io.required, value, name, account, canonical_id, priority, pool);
  fields(io, value.usage);
}

void fields(auto& io, PageRequest& value) { CROWFLY_FIELDS(io.optional, value, tenant, after); }

template <class Entry>
void fields(auto& io, Page<Entry>& value) {
  io.required("entries", value.entries);
  io.optional("next", value.next);
}

void fields(auto& io, KeyChange& value) {
  CROWFLY_FIELDS(io.optional, value, access_key, tenant, admin, direct, expires_in_ms, policy, note, grace_ms);
}

void fields(auto& io, Key& value) {
  CROWFLY_FIELDS(io.required, value, access_key, tenant, admin, direct, created_ms);
  CROWFLY_FIELDS(io.optional, value, secret_key, policy, note);
  limit_field(io, "expires_ms", value.expires_ms);
}

void fields(auto& io, QuotaChange& value) {
  io.required("bucket", value.bucket);
  CROWFLY_FIELDS(io.optional, value, quota_bytes, quota_objects);
}

void fields(auto& io, CacheChange& value) {
  io.required("bucket", value.bucket);
  io.optional("size_bytes", value.size_bytes);
}

void fields(auto& io, BucketUsage& value) {
  CROWFLY_FIELDS(io.required, value, bucket, tenant, pool);
  fields(io, value.usage);
  io.optional("cache_bytes", value.cache_bytes);
  if (std::remove_reference_t<decltype(io)>::kReading || value.cache_bytes == 0)
    return io.optional("evictions", value.evictions);
  io.required("evictions", value.evictions);
}

void fields(auto& io, PoolChange& value) {
  io.required("name", value.name);
  io.optional("jbofs", value.jbofs);
}

void fields(auto& io, PoolStatus& value) {
  CROWFLY_FIELDS(io.required, value, name, jbofs, devices, scheme, usable_bytes);
}

void fields(auto& io, AuditRequest& value) { io.required("last", value.last); }

CROWFLY_MESSAGE(TenantChange);
CROWFLY_MESSAGE(Tenant);
CROWFLY_MESSAGE(PageRequest);
CROWFLY_MESSAGE(Page<Tenant>);
CROWFLY_MESSAGE(KeyChange);
CROWFLY_MESSAGE(Key);
CROWFLY_MESSAGE(Page<Key>);
CROWFLY_MESSAGE(QuotaChange);
CROWFLY_MESSAGE(CacheChange);
CROWFLY_MESSAGE(BucketUsage);
CROWFLY_MESSAGE(Page<BucketUsage>);
CROWFLY_MESSAGE(PoolChange);
CROWFLY_MESSAGE(PoolStatus);
CROWFLY_MESSAGE(Page<PoolStatus>);
CROWFLY_MESSAGE(AuditRequest);
CROWFLY_MESSAGE(Page<std::string>);

}  // namespace crowfly::protocol
