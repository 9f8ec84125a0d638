#include "protocol/data/messages.h"

#include "protocol/admin/check.h"
#include "protocol/admin/quarantine.h"
#include "protocol/admin/upkeep.h"
#include "protocol/data/batch.h"
#include "protocol/data/put_batch.h"
#include "protocol/json_codec.h"

namespace crowfly::protocol {
namespace {

// Raw bytes, as base64. Absent when empty.
template <class Io>
void binary_field(Io& io, const char* name, std::string& raw) {
  std::string text = platform::to_base64(raw);
  io.optional(name, text);
  if constexpr (Io::kReading) {
    const auto decoded = platform::from_base64(text);
    if (!decoded) throw layout::FormatError(std::string("\"") + name + "\" must be base64");
    raw = *decoded;
  }
}

// A field that later releases use to change what the others mean, and that this one must find absent or "none".
template <class Io>
void none_field(Io& io, const char* name) {
  std::string value;
  io.optional(name, value);
  if (!value.empty() && value != "none")
    throw layout::UnsupportedError(std::string("this ") + name + " needs a later release");
}

// After the segments, whose flags it stands for.
template <class Io>
void cipher_field(Io& io, bool& is_encrypted, std::vector<layout::Segment>& segments) {
  std::string cipher(is_encrypted ? layout::kCipherName : "");
  io.optional("cipher", cipher);
  if constexpr (Io::kReading) {
    is_encrypted = cipher == layout::kCipherName;
    if (!is_encrypted) none_field(io, "cipher");
    for (layout::Segment& segment : segments) segment.is_encrypted = is_encrypted;
  }
}

template <class Io>
void key_fields(Io& io, std::string& key, std::vector<layout::Segment>& segments) {
  bool is_encrypted = !segments.empty() && segments.front().is_encrypted;
  cipher_field(io, is_encrypted, segments);
  binary_field(io, "data_key", key);
  if constexpr (Io::kReading) layout::validate_key(segments, key);
}

}  // namespace

void fields(auto& io, ClusterState& cluster) {
  io.required("cluster", cluster.id);
  io.required("epoch", cluster.epoch);
}

void fields(auto& io, layout::BlobVersion& blob) {
  io.required("blob", blob.id);
  io.required("generation", blob.generation);
}

template <class Io>
void fields(Io& io, layout::Shard& shard) {
  io.required("device", shard.extent.device);
  io.required("first_block", shard.extent.first_block);
  io.required("blocks", shard.extent.blocks);
  std::string packed = layout::pack_checksums(shard.checksums);
  binary_field(io, "crc32c", packed);
  if constexpr (Io::kReading) shard.checksums = layout::unpack_checksums(packed);
  binary_field(io, "table_sha256", shard.table_digest);
  binary_field(io, "tags", shard.tags);
}

template <class Io>
void fields(Io& io, layout::Segment& segment) {
  none_field(io, "redundancy");
  io.required("offset", segment.offset);
  io.required("bytes", segment.bytes);
  io.required("stripe_unit", segment.stripe_unit_bytes);
  io.required("chunk", segment.chunk_bytes);
  // Parity is a field of its own, so that a client which does not know it still reads the data shards.
  if constexpr (Io::kReading) {
    io.required("shards", segment.shards);
    const size_t data_shards = segment.shards.size();
    io.optional("parity", segment.shards);
    segment.parity = segment.shards.size() - data_shards;
  } else {
    io.required("shards", std::span(segment.shards).first(segment.data_shards()));
    if (segment.parity > 0) io.required("parity", std::span(segment.shards).last(segment.parity));
  }
}

void fields(auto& io, layout::Piece& piece) {
  io.required("object_offset", piece.object_offset);
  io.required("length", piece.length);
  fields(io, piece.blob);
  io.required("blob_offset", piece.blob_offset);
  io.required("segments", piece.segments);
  key_fields(io, piece.key, piece.segments);
}

template <class Io>
void fields(Io& io, LayoutReply& reply) {
  using Form = LayoutReply::Form;
  uint32_t version = 1;
  io.required("version", version);
  if (version != 1)
    throw layout::UnsupportedError("layout version " + std::to_string(version) + " needs a later release");
  fields(io, reply.cluster);
  io.required("bucket_id", reply.bucket_id);
  io.required("row", reply.row);
  io.required("stamp", reply.stamp);
  io.required("feed", reply.feed);
  io.required("lease_ms", reply.lease);
  io.required("size", reply.layout.size);
  io.optional("priority", reply.priority);
  bool in_body = reply.form == Form::in_body;
  bool unchanged = reply.form == Form::unchanged;
  io.optional("in_body", in_body);
  io.optional("unchanged", unchanged);
  if (!in_body && !unchanged) io.required("pieces", reply.layout.pieces);
  if constexpr (Io::kReading) {
    if (in_body) reply.form = Form::in_body;
    if (unchanged) reply.form = Form::unchanged;
    layout::validate(reply.layout);
  }
}

void fields(auto& io, BatchRequest& request) {
  io.required("bucket", request.bucket);
  io.required("keys", request.keys);
}

template <class Io>
void fields(Io& io, ListRequest& request) {
  io.required("bucket", request.bucket);
  io.optional("prefix", request.prefix);
  io.optional("delimiter", request.delimiter);
  io.optional("start_after", request.start_after);
  io.optional("continuation_token", request.continuation_token);
  // Its default is not 0, so a writer must not leave that out.
  if constexpr (Io::kReading) {
    io.optional("max_keys", request.max_keys);
  } else {
    io.required("max_keys", request.max_keys);
  }
}

template <class Io>
void fields(Io& io, BatchReply& reply) {
  fields(io, reply.cluster);
  io.required("bucket_id", reply.bucket_id);
  io.required("feed", reply.feed);
  io.required("lease_ms", reply.lease);
  std::string packed = reply.objects.bytes();
  binary_field(io, "objects", packed);
  if constexpr (Io::kReading) reply.objects = PackedObjects(std::move(packed));
  io.optional("common_prefixes", reply.common_prefixes);
  io.optional("next_continuation_token", reply.next_continuation_token);
  io.optional("priority", reply.priority);
}

void fields(auto& io, Device& device) {
  io.required("id", device.id);
  io.required("jbof", device.jbof);
  io.required("blocks", device.blocks);
  io.required("paths", device.paths);
  io.optional("host_nqn", device.host_nqn);
  io.optional("trusts_flush", device.trusts_flush);
  io.optional("trusts_address", device.trusts_address);
}

void fields(auto& io, DeviceList& list) {
  fields(io, list.cluster);
  io.required("devices", list.devices);
}

void fields(auto& io, RenewRequest& request) {
  io.required("bucket", request.bucket);
  io.required("bucket_id", request.bucket_id);
  io.required("since", request.since);
}

void fields(auto& io, RenewReply& reply) {
  fields(io, reply.cluster);
  io.required("lease_ms", reply.lease);
  io.required("feed", reply.feed);
  io.required("drop", reply.drop);
  io.required("changed", reply.changed);
}

void fields(auto& io, HoldRequest& request) {
  io.required("bucket", request.bucket);
  io.required("key", request.key);
  io.required("blobs", request.blobs);
}

void fields(auto& io, HoldReply& reply) { io.required("lease_ms", reply.lease); }

void fields(auto& io, ReserveRequest& request) {
  io.required("bucket", request.bucket);
  io.required("key", request.key);
  io.optional("upload_id", request.upload_id);
  io.optional("part_number", request.part_number);
  io.required("bytes", request.bytes);
  io.optional("expected_bytes", request.expected_bytes);
  io.optional("writes_parity", request.writes_parity);
  io.optional("encrypts", request.encrypts);
  io.optional("headers", request.headers);
}

void fields(auto& io, Controller& controller) {
  io.required("device", controller.device);
  io.required("path", controller.path);
  io.required("host_nqn", controller.host_nqn);
  io.required("id", controller.id);
  io.optional("head", controller.head);
}

void fields(auto& io, ExtendRequest& request) {
  io.required("blob", request.blob);
  io.optional("bytes", request.bytes);
  io.optional("offset", request.offset);
  io.optional("controllers", request.controllers);
}

template <class Io>
void fields(Io& io, Grant& grant) {
  fields(io, grant.cluster);
  io.required("blob", grant.blob);
  io.required("lease_ms", grant.lease);
  io.required("segments", grant.segments);
  cipher_field(io, grant.is_encrypted, grant.segments);
  io.optional("encrypt_each", grant.is_each_encrypted);
  io.optional("priority", grant.priority);
  if constexpr (Io::kReading) layout::validate(grant.segments, layout::Stage::reserved);
}

template <class Io>
void fields(Io& io, layout::Checksum& checksum) {
  std::string algorithm(layout::name(checksum.algorithm));
  io.required("algorithm", algorithm);
  binary_field(io, "value", checksum.digest);
  if constexpr (Io::kReading) {
    const auto known = layout::s3_algorithm(algorithm);
    if (!known || layout::digest_bytes(*known) != checksum.digest.size())
      throw layout::FormatError("the checksum is not one of S3's");
    checksum.algorithm = *known;
  }
}

template <class Io>
void written_fields(Io& io, auto& request) {
  io.required("segments", request.segments);
  key_fields(io, request.data_key, request.segments);
  io.required("checksum", request.checksum);
  io.optional("headers", request.headers);
  if constexpr (Io::kReading) {
    layout::validate(request.segments, layout::Stage::written);
    if (!request.segments.empty() && request.segments[0].offset != 0)
      throw layout::GeometryError("a blob must start at 0");
  }
}

void fields(auto& io, CommitRequest& request) {
  io.required("blob", request.blob);
  written_fields(io, request);
}

void fields(auto& io, CommitReply& reply) {
  io.required("etag", reply.etag);
  io.optional("version_id", reply.version_id);
}

void fields(auto& io, ReserveBatchRequest& request) {
  io.required("bucket", request.bucket);
  io.required("runs", request.runs);
  io.optional("encrypts", request.encrypts);
  io.optional("encrypt_each", request.encrypt_each);
}

void fields(auto& io, CommitBatchRequest::Object& object) {
  io.required("key", object.key);
  written_fields(io, object);
}

void fields(auto& io, CommitBatchRequest& request) {
  io.required("blob", request.reservation);
  io.required("objects", request.objects);
}

void fields(auto& io, CommitBatchReply& reply) { io.required("objects", reply.objects); }

void fields(auto& io, ReleaseRequest& request) {
  io.required("blob", request.blob);
  io.required("in_doubt", request.in_doubt);
}

void fields(auto& io, DeviceStatus& status) {
  fields(io, status.device);
  io.required("reachable", status.reachable);
  io.optional("trouble", status.trouble);
  io.required("free_bytes", status.free_bytes);
  io.required("reserved_bytes", status.reserved_bytes);
  io.required("live_bytes", status.live_bytes);
  io.required("retired_bytes", status.retired_bytes);
  io.required("quarantined_bytes", status.quarantined_bytes);
  io.optional("draining", status.draining);
  io.optional("down_for_s", status.down_for_s);
  io.optional("filling", status.filling);
  io.optional("failing_writes", status.failing_writes);
  io.optional("slow", status.slow);
  io.optional("unverified", status.unverified);
  io.optional("flush_risk", status.flush_risk);
  io.optional("model", status.model);
  io.optional("serial", status.serial);
  io.optional("has_smart_log", status.has_smart_log);
  io.optional("percent_worn", status.percent_worn);
  io.optional("media_errors", status.media_errors);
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
  io.required("scrub_began_ms", status.scrub_began_ms);
  io.required("scrubbing", status.scrubbing);
  io.required("rewritten_bytes", status.rewritten_bytes);
  io.required("verified_bytes", status.verified_bytes);
  io.required("damaged_shards", status.damaged_shards);
}

void fields(auto& io, DamageReport& report) { io.required("blobs", report.blobs); }

void fields(auto& io, RedundancyRequest& request) {
  io.required("bucket", request.bucket);
  io.required("redundancy", request.redundancy);
}

void fields(auto& io, DeviceRequest& request) {
  io.required("device", request.device);
  io.required("action", request.action);
}

void fields(auto& io, AddDeviceRequest& request) {
  io.required("paths", request.paths);
  io.optional("replaces", request.replaces);
  io.optional("overwrite", request.overwrite);
}

void fields(auto& io, AddDeviceReply& reply) { io.required("device", reply.device); }

void fields(auto&, EmptyRequest&) {}

void fields(auto& io, ResumeRequest& request) { io.optional("writers_are_gone", request.writers_are_gone); }

void fields(auto& io, MoveCatalogRequest& request) { io.required("url", request.url); }

void fields(auto& io, MoveCatalogReply& reply) {
  io.required("database", reply.database);
  io.required("rows", reply.rows);
  io.required("objects", reply.objects);
}

void fields(auto& io, GatewayStatus& status) {
  io.required("name", status.name);
  io.required("release", status.release);
  io.required("silent_ms", status.silent_ms);
  io.required("leads", status.leads);
  io.required("answered", status.answered);
}

void fields(auto& io, SnapshotStatus& status) {
  io.required("every_ms", status.every_ms);
  io.required("taken_ms", status.taken_ms);
  io.required("bytes", status.bytes);
  io.required("current", status.current);
  io.required("whole", status.whole);
  io.required("trouble", status.trouble);
}

void fields(auto& io, LostObject& object) {
  io.required("bucket", object.bucket);
  io.required("key", object.key);
  io.optional("version_id", object.version_id);
  io.optional("upload_id", object.upload_id);
}

void fields(auto& io, LostObjects& lost) {
  io.required("objects", lost.objects);
  io.required("truncated", lost.truncated);
}

void fields(auto& io, Status& status) {
  io.required("release", status.release);
  fields(io, status.cluster);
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

void fields(auto& io, HeldController& held) {
  fields(io, held.controller);
  io.required("state", held.state);
  io.required("reason", held.reason);
}

void fields(auto& io, Quarantined& entry) {
  io.required("reservation", entry.reservation);
  io.required("device", entry.device);
  io.required("bytes", entry.bytes);
  io.required("since_ms", entry.since_ms);
  io.required("writer", entry.writer);
  io.optional("bucket", entry.bucket);
  io.optional("key", entry.key);
  io.required("controllers", entry.controllers);
}

void fields(auto& io, QuarantineRequest& request) {
  io.optional("after_reservation", request.after_reservation);
  io.optional("after_device", request.after_device);
}

void fields(auto& io, QuarantineReply& reply) {
  io.required("entries", reply.entries);
  io.required("truncated", reply.truncated);
}

void fields(auto& io, ReleaseQuarantineRequest& request) {
  io.required("reservation", request.reservation);
  io.optional("device", request.device);
  io.required("writer_is_gone", request.writer_is_gone);
  io.optional("though_connected", request.though_connected);
}

void fields(auto& io, ReleaseQuarantineReply& reply) { io.required("bytes", reply.bytes); }

void fields(auto& io, CheckCursor& cursor) {
  io.optional("stage", cursor.stage);
  io.optional("device", cursor.device);
  io.optional("from", cursor.from);
  io.optional("after_blob", cursor.after_blob);
}

void fields(auto& io, CheckRequest& request) {
  io.optional("cursor", request.cursor);
  io.optional("max_rows", request.max_rows);
}

void fields(auto& io, CheckReply& reply) {
  io.required("cursor", reply.cursor);
  io.required("truncated", reply.truncated);
  io.required("extents", reply.extents);
  io.required("blobs", reply.blobs);
  io.required("problems", reply.problems);
}

CROWFLY_MESSAGE(DamageReport);
CROWFLY_MESSAGE(RedundancyRequest);
CROWFLY_MESSAGE(DeviceRequest);
CROWFLY_MESSAGE(AddDeviceRequest);
CROWFLY_MESSAGE(AddDeviceReply);
CROWFLY_MESSAGE(EmptyRequest);
CROWFLY_MESSAGE(ResumeRequest);
CROWFLY_MESSAGE(MoveCatalogRequest);
CROWFLY_MESSAGE(MoveCatalogReply);
CROWFLY_MESSAGE(LostObjects);
CROWFLY_MESSAGE(DeviceList);
CROWFLY_MESSAGE(LayoutReply);
CROWFLY_MESSAGE(BatchRequest);
CROWFLY_MESSAGE(ListRequest);
CROWFLY_MESSAGE(BatchReply);
CROWFLY_MESSAGE(RenewRequest);
CROWFLY_MESSAGE(RenewReply);
CROWFLY_MESSAGE(HoldRequest);
CROWFLY_MESSAGE(HoldReply);
CROWFLY_MESSAGE(ReserveRequest);
CROWFLY_MESSAGE(ExtendRequest);
CROWFLY_MESSAGE(Grant);
CROWFLY_MESSAGE(CommitRequest);
CROWFLY_MESSAGE(CommitReply);
CROWFLY_MESSAGE(ReserveBatchRequest);
CROWFLY_MESSAGE(CommitBatchRequest);
CROWFLY_MESSAGE(CommitBatchReply);
CROWFLY_MESSAGE(ReleaseRequest);
CROWFLY_MESSAGE(Status);
CROWFLY_MESSAGE(QuarantineRequest);
CROWFLY_MESSAGE(QuarantineReply);
CROWFLY_MESSAGE(ReleaseQuarantineRequest);
CROWFLY_MESSAGE(ReleaseQuarantineReply);
CROWFLY_MESSAGE(CheckRequest);
CROWFLY_MESSAGE(CheckReply);

}  // namespace crowfly::protocol
