// The reply to GET status.

#include "crowfly/admin.h"
#include "protocol/json_codec.h"

namespace crowfly::protocol {
namespace {

// Other durations are read as 32 bits, which is only 49 days of milliseconds.
template <class Io>
void long_duration_field(Io& io, const char* name, std::chrono::milliseconds& duration) {
  uint64_t count = duration.count();
  io.required(name, count);
  if constexpr (Io::kReading) duration = std::chrono::milliseconds(count);
}

// A flag says whether the two numbers are there, since a number that is 0 is left out.
template <class Io>
void smart_fields(Io& io, DeviceStatus& status) {
  bool has_smart_log = status.percent_worn.has_value();
  unsigned percent_worn = status.percent_worn.value_or(0);
  uint64_t media_errors = status.media_errors.value_or(0);
  io.optional("has_smart_log", has_smart_log);
  io.optional("percent_worn", percent_worn);
  io.optional("media_errors", media_errors);
  if (!Io::kReading || !has_smart_log) return;
  status.percent_worn = percent_worn;
  status.media_errors = media_errors;
}

}  // namespace

void fields(auto& io, DeviceStatus& status) {
  io.required("id", status.id);
  io.required("jbof", status.jbof);
  io.required("blocks", status.blocks);
  io.required("paths", status.paths);
  io.optional("trusts_flush", status.trusts_flush);
  io.optional("trusts_address", status.trusts_address);
  io.required("reachable", status.reachable);
  io.optional("trouble", status.trouble);
  io.required("free_bytes", status.free_bytes);
  io.required("reserved_bytes", status.reserved_bytes);
  io.required("live_bytes", status.live_bytes);
  io.required("retired_bytes", status.retired_bytes);
  io.required("quarantined_bytes", status.quarantined_bytes);
  io.optional("draining", status.draining);
  io.optional("down_for_s", status.down_for);
  io.optional("filling", status.filling);
  io.optional("failing_writes", status.failing_writes);
  io.optional("slow", status.slow);
  io.optional("unverified", status.unverified);
  io.optional("flush_risk", status.flush_risk);
  io.optional("model", status.model);
  io.optional("serial", status.serial);
  smart_fields(io, status);
}

void fields(auto& io, PoolSpace& pool) {
  io.required("name", pool.name);
  io.required("usable_bytes", pool.usable_bytes);
  io.required("writable_bytes", pool.writable_bytes);
  io.required("full", pool.is_full);
  io.required("rebuild_shortfall_bytes", pool.rebuild_shortfall_bytes);
}

void fields(auto& io, RedundancyStatus& status) {
  io.optional("bucket", status.bucket);
  io.required("setting", status.setting);
  io.required("scheme", status.scheme);
  io.required("survives_drives", status.survives_drives);
  io.required("survives_jbofs", status.survives_jbofs);
  io.required("writes_with_a_jbof_down", status.writes_with_a_jbof_down);
  io.required("usable_bytes", status.usable_bytes);
}

void fields(auto& io, RepairStatus& status) {
  io.required("activity", status.activity);
  io.required("trouble", status.trouble);
  io.required("waiting_blobs", status.waiting_blobs);
  io.required("unreadable_blobs", status.unreadable_blobs);
  io.required("buckets_being_raised", status.buckets_being_raised);
  io.required("scrub_began_ms", status.scrub_began);
  io.required("scrubbing", status.scrubbing);
  io.required("rewritten_bytes", status.rewritten_bytes);
  io.required("verified_bytes", status.verified_bytes);
  io.required("damaged_shards", status.damaged_shards);
}

void fields(auto& io, SnapshotStatus& status) {
  long_duration_field(io, "every_ms", status.every);
  io.required("taken_ms", status.taken);
  io.required("bytes", status.bytes);
  io.required("current", status.current);
  io.required("whole", status.whole);
  io.required("trouble", status.trouble);
}

void fields(auto& io, GatewayStatus& status) {
  io.required("name", status.name);
  io.required("release", status.release);
  long_duration_field(io, "silent_ms", status.silent_for);
  io.required("leads", status.leads);
  io.required("answered", status.answered);
}

void fields(auto& io, ClusterStatus& status) {
  io.required("release", status.release);
  id_field<layout::ClusterId>(io, "cluster", status.cluster);
  io.required("epoch", status.epoch);
  io.required("lease_ms", status.lease);
  io.required("redundancy", status.redundancy);
  io.required("buckets", status.buckets);
  io.required("objects", status.objects);
  io.required("object_bytes", status.object_bytes);
  io.required("requests", status.requests);
  io.required("payload_bytes", status.payload_bytes);
  io.required("devices", status.devices);
  io.optional("schemes", status.schemes);
  io.optional("repair", status.repair);
  io.optional("snapshot", status.snapshot);
  io.optional("awaits_writers", status.awaits_writers);
  io.optional("awaits_leases", status.awaits_leases);
  io.optional("catalog_failed_sync", status.catalog_failed_sync);
  io.optional("database", status.database);
  io.optional("gateways", status.gateways);
  io.optional("catalog_damage", status.catalog_damage);
  io.optional("pools", status.pools);
  io.optional("health", status.health);
}

CROWFLY_MESSAGE(ClusterStatus);

}  // namespace crowfly::protocol
