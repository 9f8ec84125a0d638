#include <algorithm>

#include "crowfly/client.h"
#include "sdk/client/context.h"
#include "sdk/client/direct/protocol.h"

namespace crowfly {
namespace {

void describe_device(Extent& extent, const protocol::DeviceList& list) {
  const auto device = std::ranges::find(list.devices, layout::DeviceId{extent.device}, &protocol::Device::id);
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
} catch (const client::FallbackNeeded& fallback) {
  return fallback.reason() != client::FallbackNeeded::Reason::not_crowfly;
}

ObjectLayout Client::layout(const ObjectRequest& request) const try {
  client::check_names(request.bucket, request.key);
  const client::LeasedLayoutPtr leased = context_->layouts.fetch(request, nullptr, {});
  const auto devices = context_->devices.list({});
  protocol::LayoutReply shown = leased->reply;
  for (layout::Piece& piece : shown.layout.pieces) piece.key.clear();
  ObjectLayout report{.size = leased->info.size,
                      .etag = leased->info.etag,
                      .json = protocol::encode(shown),
                      .version_id = leased->info.version_id};
  for (const layout::Piece& piece : leased->reply.layout.pieces) {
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
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

ClusterStatus Client::list_devices() const try {
  const auto list = context_->devices.list({});
  ClusterStatus report{.cluster = list->cluster.id.hex(), .epoch = list->cluster.epoch};
  for (const protocol::Device& device : list->devices)
    report.devices.push_back({number(device.id), device.jbof, device.paths});
  return report;
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

Stats Client::stats() const {
  const client::Diagnostics& diagnostics = context_->diagnostics;
  const engine::Traffic traffic = context_->devices.traffic();
  return {.direct_read_bytes = diagnostics.direct_read_bytes,
          .direct_write_bytes = diagnostics.direct_write_bytes,
          .gateway_read_bytes = diagnostics.gateway_read_bytes,
          .gateway_write_bytes = diagnostics.gateway_write_bytes,
          .rdma_bytes = traffic.rdma_bytes,
          .tcp_bytes = traffic.tcp_bytes,
          .requests = diagnostics.requests,
          .retries = diagnostics.retries,
          .layouts_fetched = diagnostics.layouts_fetched,
          .layouts_reused = diagnostics.layouts_reused,
          .renewals = diagnostics.renewals,
          .holds = diagnostics.holds,
          .fallbacks = context_->fallbacks.list(),
          .recovered_bytes = traffic.recovered_bytes,
          .steered_bytes = traffic.steered_bytes,
          .hedged_bytes = traffic.hedged_bytes,
          .kernel_bytes = traffic.attached_bytes,
          .sidecar_bytes = context_->devices.sidecar().bytes_read()};
}

}  // namespace crowfly
