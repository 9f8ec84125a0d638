#include "gateway/repair/blob_repairer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

using layout::Segment;

constexpr uint64_t kBytesPerStep = 4 << 20;

Segment& segment_in(LeasedLayout& leased) { return leased.resolved.layout.pieces[0].segments[0]; }

int margin_of(const Segment& segment, const RepairSetting& setting) {
  return static_cast<int>(segment.parity) - static_cast<int>(segment.shards_on(setting.down));
}

}  // namespace

Task<BlobRepairer::Outcome> BlobRepairer::repair(RepairJob job, RepairSetting& setting) {
  const layout::Scheme asked = job.scheme;
  std::optional<BlobRecord> blob;
  Outcome outcome;
  std::string loss;
  bool is_partly_unread = false;
  bool has_damage_left = false;
  LeasedLayout leased;
  // Segments before `offset` are dealt with. Any change to the blob, ours too, means reading its placement again.
  bool is_stale = true;
  for (uint64_t offset = 0; is_stale || offset < blob->segments.back().end();) {
    if (std::exchange(is_stale, false)) {
      leased.leased_at = leases_.now();
      blob = co_await parts_.catalog.find_blob(job.blob);
      if (!blob) co_return Outcome();
      if (blob->segments.back().end() > setting.most_bytes) co_return Outcome{.is_too_large = true};
      job.scheme = blob->scheme.raised_to(asked);
      if (!setting.places.contains(blob->pool)) throw Error(Code::service_unavailable, "Its pool is new; try again.");
      const RepairSetting::Place& place = setting.places.at(blob->pool);
      if (place.pool.widest(job.scheme) == 0) job.scheme = place.fallback;
      continue;
    }
    const Segment segment = layout::touching(blob->segments, offset, 1).front();
    leased.resolved.layout = layout::layout_of(blob->version, segment);
    const int margin = margin_of(segment, setting);
    try {
      Findings findings;
      if (job.verify) {
        const auto only = blob->repair_state ? std::nullopt : setting.unverified_device;
        findings = co_await verify(leased, only, setting);
      }
      SegmentRepair::Outcome mended;
      if (margin <= setting.most_margin) {
        SegmentRepair::Need need{blob->pool, job.scheme};
        mended = co_await mend(leased, std::move(need), findings, setting);
      } else if (segment.shards_on(setting.given_up) > 0) {
        outcome.least_margin = std::min(outcome.least_margin, margin);
      }
      is_stale = !mended.left_devices.empty();
      if (mended.is_overtaken) continue;
      outcome.lack = std::max(outcome.lack, mended.lack);
      is_partly_unread |= !std::ranges::includes(mended.left_devices, findings.unread);
      has_damage_left |= !std::ranges::includes(mended.left_devices, findings.damaged);
    } catch (const Unreadable& error) {
      loss = error.what();
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;
      is_stale = true;
      continue;
    }
    offset = segment.end();
    if (offset == blob->segments.back().end()) break;
  }

  if (!loss.empty()) {
    const bool is_news = blob->repair_state != RepairState::unreadable;
    if (is_news || job.scheme != blob->scheme) {
      const bool is_lost = co_await parts_.catalog.record_loss(job, asked);
      if (is_lost && is_news)
        spdlog::error("blob {} cannot be read, and crowfly admin lost names its objects: {}", job.blob.hex(), loss);
    }
    throw Unreadable(loss);
  }
  if (outcome.least_margin != INT32_MAX) co_return outcome;
  // A suspicion stands until every shard has been read. A scrub has none, and will come round again.
  const bool is_suspect = has_damage_left || (is_partly_unread && (blob->repair_state || setting.unverified_device));
  const bool waits = outcome.lack != Lack::nothing;
  if (is_suspect || (waits && (blob->repair_state || !blob->scheme.survives_as_much_as(asked)))) {
    co_await parts_.catalog.end_repair(job, asked, RepairState::put_off);
  } else if (!waits && (blob->repair_state || job.scheme != blob->scheme)) {
    co_await parts_.catalog.end_repair(job, asked, std::nullopt);
  }
  co_return outcome;
}

Task<SegmentRepair::Outcome> BlobRepairer::mend(LeasedLayout& leased, SegmentRepair::Need need,
                                                const Findings& findings, RepairSetting& setting) {
  const Segment segment = segment_in(leased);
  const layout::Pool& pool = setting.places.at(need.pool).pool;
  need.damaged = findings.damaged;
  if (need.damaged.empty() && segment.shards_on(setting.given_up) == 0 && pool.protects(segment, need.scheme)) {
    auto shunned =
        setting.rebalancer ? setting.rebalancer->move(segment, need.scheme, pool, setting.down) : std::nullopt;
    if (!shunned) co_return SegmentRepair::Outcome();
    need.shunned = std::move(*shunned);
  }
  // The data is what its writer's checksum is of, so the rest is made again from that alone.
  if (findings.is_inconsistent) {
    segment_in(leased).shards.resize(segment.data_shards());
    segment_in(leased).parity = 0;
  }
  const SegmentReader reader{engine_, leases_, leased, setting.share, setting.pace};
  SegmentRepair repair(parts_, reader, segment, std::move(need), setting);
  SegmentRepair::Outcome outcome = co_await repair.run();
  co_return outcome;
}

Task<BlobRepairer::Findings> BlobRepairer::verify(LeasedLayout& leased, std::optional<layout::DeviceId> only,
                                                  const RepairSetting& setting) {
  const auto layout = std::make_shared<const layout::Layout>(leased.resolved.layout);
  const Segment& segment = segment_in(leased);
  Findings findings;
  engine::Verification wanted{.share = setting.share};
  for (const layout::Shard& shard : segment.shards) {
    const layout::DeviceId device = shard.extent.device;
    if (!only || device == only) (setting.down.contains(device) ? findings.unread : wanted.devices).insert(device);
  }
  // Each step reads about as much in all, however many shards there are, so that the pace is even.
  wanted.bytes = layout::round_up(kBytesPerStep / std::max<size_t>(1, wanted.devices.size()), layout::kStripeUnitBytes);
  while (wanted.offset < segment.shard_bytes(0) && !wanted.devices.empty()) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < segment.shards.size(); ++index) {
      if (!wanted.devices.contains(segment.shards[index].extent.device)) continue;
      bytes += std::clamp(segment.shard_bytes(index), wanted.offset, wanted.offset + wanted.bytes) - wanted.offset;
    }
    setting.pace(bytes);
    Future<> done;
    engine_.verify(layout, wanted, done.when_done());
    try {
      co_await leases_.settle(leased, done);
      verified_bytes_ += bytes;
      wanted.offset += wanted.bytes;
    } catch (const engine::Error& error) {
      // The step is then taken again without that device, since it tells of only one fault.
      if (wanted.devices.erase(error.device()) == 0) throw;
      (error.shows_damage() ? findings.damaged : findings.unread).insert(error.device());
      if (!error.shows_damage()) continue;
      findings.is_inconsistent |= error.fault() == engine::Fault::inconsistent;
      spdlog::warn("blob {} has a damaged shard: {}", layout->pieces[0].blob.id.hex(), error.what());
      ++damaged_shards_;
    }
  }
  // Only if all the data is sound can it be trusted over the parity.
  for (size_t index = 0; index < segment.data_shards(); ++index) {
    findings.is_inconsistent &= wanted.devices.contains(segment.shards[index].extent.device);
  }
  co_return findings;
}

Task<std::optional<bool>> BlobRepairer::spot_check(layout::BlobId id, layout::DeviceId device) {
  LeasedLayout leased;
  leased.leased_at = leases_.now();
  const std::optional<BlobRecord> blob = co_await parts_.catalog.find_blob(id);
  std::optional<bool> is_held;
  if (!blob || blob->repair_state == RepairState::unreadable) co_return is_held;
  engine::Verification wanted;
  wanted.devices.insert(device);
  for (const Segment& segment : blob->segments) {
    const auto is_there = [device](const layout::Shard& one) { return one.extent.device == device; };
    const auto shard = std::ranges::find_if(segment.shards, is_there);
    if (shard == segment.shards.end()) continue;
    // A table tells of all its shard's chunks. A shard without one is short.
    const uint64_t last_chunk = segment.shard_chunks(shard - segment.shards.begin()) - 1;
    wanted.offset = shard->table_digest.empty() ? 0 : last_chunk * segment.chunk_bytes;
    leased.resolved.layout = layout::layout_of(blob->version, segment);
    Future<> done;
    engine_.verify(std::make_shared<const layout::Layout>(leased.resolved.layout), wanted, done.when_done());
    try {
      co_await leases_.settle(leased, done);
      is_held = true;
    } catch (const engine::Error& error) {
      if (!error.shows_damage()) throw;
      is_held = false;
      break;
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;
      break;
    }
  }
  co_return is_held;
}

}  // namespace crowfly::gateway
