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
  CROWFLY_FIELDS(io.required, status, id, jbof, blocks, paths);
  CROWFLY_FIELDS(io.optional, status, trusts_flush, trusts_address);
  io.required("reachable", status.reachable);
  io.optional("trouble", status.trouble);
  CROWFLY_FIELDS(io.required, status, free_bytes, reserved_bytes, live_bytes, retired_bytes, quarantined_bytes);
  io.required("journal_bytes", status.journal_bytes);
  io.optional("draining", status.draining);
  io.optional("down_for_s", status.down_for);
  CROWFLY_FIELDS(io.optional, status, filling, failing_writes, slow, unverified, flush_risk, model, serial);
  smart_fields(io, status);
}

void fields(auto& io, PoolSpace& pool) {
  CROWFLY_FIELDS(io.required, pool, name, usable_bytes, writable_bytes);
  io.required("full", pool.is_full);
  io.required("rebuild_shortfall_bytes", pool.rebuild_shortfall_bytes);
  io.optional("cached_bytes", pool.cached_bytes);
}

void fields(auto& io, RedundancyStatus& status) {
  io.optional("bucket", status.bucket);
  CROWFLY_FIELDS(io.required, status, setting, scheme, survives_drives, survives_jbofs, writes_with_a_jbof_down,
                 usable_bytes);
}

void fields(auto& io, RepairStatus& status) {
  CROWFLY_FIELDS(io.required, status, activity, trouble, waiting_blobs, unreadable_blobs, buckets_being_raised);
  io.required("scrub_began_ms", status.scrub_began);
  CROWFLY_FIELDS(io.required, status, scrubbing, rewritten_bytes, verified_bytes, damaged_shards);
}

void fields(auto& io, SnapshotStatus& status) {
  long_duration_field(io, "every_ms", status.every);
  io.required("taken_ms", status.taken);
  CROWFLY_FIELDS(io.required, status, bytes, current, whole, trouble);
}

void fields(auto& io, JournalStatus& status) { CROWFLY_FIELDS(io.required, status, on, failing, trouble, key_trouble); }

void fields(auto& io, GatewayStatus& status) {
  CROWFLY_FIELDS(io.required, status, name, release);
  long_duration_field(io, "silent_ms", status.silent_for);
  CROWFLY_FIELDS(io.required, status, leads, answered);
}

void fields(auto& io, ClusterStatus& status) {
  io.required("release", status.release);
  id_field<layout::ClusterId>(io, "cluster", status.cluster);
  io.required("epoch", status.epoch);
  io.required("lease_ms", status.lease);
  CROWFLY_FIELDS(io.required, status, redundancy, buckets, objects, object_bytes, requests, payload_bytes, devices);
  CROWFLY_FIELDS(io.required, status, schemes, health, snapshot, journal);
  CROWFLY_FIELDS(io.optional, status, repair, awaits_writers, awaits_leases, catalog_failed_sync, database, gateways,
                 catalog_damage, pools);
}

CROWFLY_MESSAGE(ClusterStatus);

}  // namespace crowfly::protocol
