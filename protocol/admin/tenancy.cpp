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
  io.required("bytes", value.bytes);
  io.required("objects", value.objects);
  limit_field(io, "quota_bytes", value.quota_bytes);
  limit_field(io, "quota_objects", value.quota_objects);
}

void fields(auto& io, TenantChange& value) {
  io.required("name", value.name);
  io.optional("quota_bytes", value.quota_bytes);
  io.optional("quota_objects", value.quota_objects);
  io.optional("priority", value.priority);
  io.optional("pool", value.pool);
}

void fields(auto& io, Tenant& value) {
  io.required("name", value.name);
  io.required("account", value.account);
  io.required("canonical_id", value.canonical_id);
  io.required("priority", value.priority);
  io.required("pool", value.pool);
  fields(io, value.usage);
}

void fields(auto& io, PageRequest& value) {
  io.optional("tenant", value.tenant);
  io.optional("after", value.after);
}

template <class Entry>
void fields(auto& io, Page<Entry>& value) {
  io.required("entries", value.entries);
  io.optional("next", value.next);
}

void fields(auto& io, KeyChange& value) {
  io.optional("access_key", value.access_key);
  io.optional("tenant", value.tenant);
  io.optional("admin", value.admin);
  io.optional("direct", value.direct);
  io.optional("expires_in_ms", value.expires_in_ms);
  io.optional("policy", value.policy);
  io.optional("note", value.note);
  io.optional("grace_ms", value.grace_ms);
}

void fields(auto& io, Key& value) {
  io.required("access_key", value.access_key);
  io.required("tenant", value.tenant);
  io.required("admin", value.admin);
  io.required("direct", value.direct);
  io.required("created_ms", value.created_ms);
  io.optional("secret_key", value.secret_key);
  io.optional("policy", value.policy);
  io.optional("note", value.note);
  limit_field(io, "expires_ms", value.expires_ms);
}

void fields(auto& io, QuotaChange& value) {
  io.required("bucket", value.bucket);
  io.optional("quota_bytes", value.quota_bytes);
  io.optional("quota_objects", value.quota_objects);
}

void fields(auto& io, BucketUsage& value) {
  io.required("bucket", value.bucket);
  io.required("tenant", value.tenant);
  io.required("pool", value.pool);
  fields(io, value.usage);
}

void fields(auto& io, PoolChange& value) {
  io.required("name", value.name);
  io.optional("jbofs", value.jbofs);
}

void fields(auto& io, PoolStatus& value) {
  io.required("name", value.name);
  io.required("jbofs", value.jbofs);
  io.required("devices", value.devices);
  io.required("scheme", value.scheme);
  io.required("usable_bytes", value.usable_bytes);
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
CROWFLY_MESSAGE(BucketUsage);
CROWFLY_MESSAGE(Page<BucketUsage>);
CROWFLY_MESSAGE(PoolChange);
CROWFLY_MESSAGE(PoolStatus);
CROWFLY_MESSAGE(Page<PoolStatus>);
CROWFLY_MESSAGE(AuditRequest);
CROWFLY_MESSAGE(Page<std::string>);

}  // namespace crowfly::protocol
