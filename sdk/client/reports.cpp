#include <algorithm>

#include "crowfly/client.h"
#include "sdk/client/context.h"
#include "sdk/client/direct/protocol.h"

namespace crowfly {
namespace {

void describe_device(Extent& extent, const layout::DeviceList& list) {
  const auto device = std::ranges::find(list.devices, layout::DeviceId{extent.device}, &layout::Device::id);
  if (device == list.devices.end()) return;
  extent.jbof = device->jbof;
  if (device->paths.empty()) return;
  extent.path = device->paths.front();
  const auto address = fabric::Address::parse(extent.path);
  extent.subsystem = address.nqn;
  extent.namespace_id = address.nsid;
}

}  // namespace

bool Client::is_crowfly(std::stop_token stop) const try {
  context_->devices.list({std::move(stop)});
  return true;
} catch (const client::Detour& detour) {
  return detour.reason() != client::Detour::Reason::not_crowfly;
}

ObjectLayout Client::layout(const ObjectRequest& request) const try {
  client::check_names(request.bucket, request.key);
  const client::SnapshotPtr snapshot = context_->snapshots.fetch(request, nullptr, {});
  const auto devices = context_->devices.list({});
  layout::LayoutReply shown = snapshot->reply;
  for (layout::Piece& piece : shown.layout.pieces) piece.key.clear();
  ObjectLayout report{.size = snapshot->info.size,
                      .etag = snapshot->info.etag,
                      .json = layout::encode(shown),
                      .version_id = snapshot->info.version_id};
  for (const layout::Piece& piece : snapshot->reply.layout.pieces) {
    for (const layout::Segment& segment : layout::touching(piece.segments, piece.blob_offset, piece.length)) {
      const uint64_t start = std::max(segment.offset, piece.blob_offset);
      Extent extent{.object_offset = piece.object_offset + (start - piece.blob_offset),
                    .length = std::min(segment.end(), piece.blob_offset + piece.length) - start,
                    .shards = static_cast<unsigned>(segment.data_shards()),
                    .parity = segment.parity};
      for (const layout::Shard& shard : segment.shards) {
        Extent& added = report.extents.emplace_back(extent);
        added.device = number(shard.extent.device);
        added.first_block = shard.extent.first_block;
        added.blocks = shard.extent.blocks;
        describe_device(added, *devices);
        ++extent.shard;
      }
    }
  }
  return report;
} catch (const client::Detour& detour) {
  throw detour.as_error();
}

ClusterStatus Client::list_devices() const try {
  const auto list = context_->devices.list({});
  ClusterStatus report{.cluster = list->cluster.id.hex(), .epoch = list->cluster.epoch};
  for (const layout::Device& device : list->devices)
    report.devices.push_back({number(device.id), device.jbof, device.paths});
  return report;
} catch (const client::Detour& detour) {
  throw detour.as_error();
}

ClusterStatus Client::status() const try {
  std::string json = client::get_route(context_->service, "status", {});
  const auto status = client::decode_reply<layout::Status>(json);
  ClusterStatus report{status.release,
                       status.cluster.id.hex(),
                       status.cluster.epoch,
                       status.lease,
                       status.redundancy,
                       status.buckets,
                       status.objects,
                       status.object_bytes,
                       status.requests,
                       status.payload_bytes,
                       {},
                       std::move(json)};
  for (const layout::DeviceStatus& entry : status.devices) {
    report.devices.push_back({number(entry.device.id), entry.device.jbof, entry.device.paths, entry.reachable,
                              entry.trouble, entry.free_bytes, entry.reserved_bytes, entry.live_bytes,
                              entry.retired_bytes, entry.quarantined_bytes, entry.draining,
                              std::chrono::seconds(entry.down_for_s), entry.filling, entry.model, entry.serial});
    report.devices.back().failing_writes = entry.failing_writes;
    report.devices.back().slow = entry.slow;
    report.devices.back().unverified = entry.unverified;
    report.devices.back().flush_risk = entry.flush_risk;
    if (!entry.has_smart_log) continue;
    report.devices.back().percent_worn = entry.percent_worn;
    report.devices.back().media_errors = entry.media_errors;
  }
  for (const layout::RedundancyStatus& entry : status.schemes) {
    report.schemes.push_back({entry.bucket, entry.setting, entry.scheme, entry.survives_drives, entry.survives_jbofs,
                              entry.writes_with_a_jbof_down, entry.usable_bytes});
  }
  const layout::RepairStatus& repair = status.repair;
  report.repair = {repair.activity,
                   repair.trouble,
                   repair.waiting_blobs,
                   repair.unreadable_blobs,
                   repair.buckets_being_raised,
                   Time(std::chrono::milliseconds(repair.scrub_began_ms)),
                   repair.scrubbing,
                   repair.rewritten_bytes,
                   repair.verified_bytes,
                   repair.damaged_shards};
  const layout::SnapshotStatus& snapshot = status.snapshot;
  report.snapshot = {std::chrono::milliseconds(snapshot.every_ms),
                     Time(std::chrono::milliseconds(snapshot.taken_ms)),
                     snapshot.bytes,
                     snapshot.current,
                     snapshot.whole,
                     snapshot.trouble};
  report.database = status.database;
  for (const auto& [name, release, silent_ms, leads, answered] : status.gateways) {
    report.gateways.push_back({name, release, std::chrono::milliseconds(silent_ms), leads, answered});
  }
  report.awaits_writers = status.awaits_writers;
  report.awaits_leases = status.awaits_leases;
  report.catalog_failed_sync = status.catalog_failed_sync;
  report.catalog_damage = status.catalog_damage;
  for (const auto& [name, usable, writable, is_full, shortfall] : status.pools) {
    report.pools.push_back({name, usable, writable, is_full, shortfall});
  }
  report.health = status.health.empty() ? "the gateway's release does not report its health" : status.health;
  return report;
} catch (const client::Detour& detour) {
  if (detour.reason() != client::Detour::Reason::no_permission) throw Error(ErrorKind::protocol, detour.what());
  throw Error(ErrorKind::service, detour.what(), "AccessDenied", 403);
}

Stats Client::stats() const {
  const client::Journal& journal = context_->journal;
  const engine::Traffic traffic = context_->devices.traffic();
  return {.direct_read_bytes = journal.direct_read_bytes,
          .direct_write_bytes = journal.direct_write_bytes,
          .gateway_read_bytes = journal.gateway_read_bytes,
          .gateway_write_bytes = journal.gateway_write_bytes,
          .rdma_bytes = traffic.rdma_bytes,
          .tcp_bytes = traffic.tcp_bytes,
          .requests = journal.requests,
          .retries = journal.retries,
          .layouts_fetched = journal.layouts_fetched,
          .layouts_reused = journal.layouts_reused,
          .renewals = journal.renewals,
          .holds = journal.holds,
          .fallbacks = context_->fallbacks.list(),
          .recovered_bytes = traffic.recovered_bytes,
          .steered_bytes = traffic.steered_bytes,
          .hedged_bytes = traffic.hedged_bytes,
          .kernel_bytes = traffic.attached_bytes};
}

}  // namespace crowfly
