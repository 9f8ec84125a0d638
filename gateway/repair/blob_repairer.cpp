#include "gateway/repair/blob_repairer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/blobs/blob_upload.h"

namespace crowfly::gateway {
namespace {

using layout::Segment;

constexpr uint64_t kLeastReadBytes = 4 << 20;
constexpr uint64_t kMostReadBytes = 16 << 20;

const Segment& segment_in(const LeasedLayout& leased) { return leased.resolved.layout.pieces[0].segments[0]; }

void drop_parity(Segment& segment) {
  segment.shards.resize(segment.data_shards());
  segment.parity = 0;
}

size_t shards_on(const Segment& segment, const std::set<layout::DeviceId>& devices) {
  return std::ranges::count_if(segment.shards,
                               [&](const auto& shard) { return devices.contains(shard.extent.device); });
}

}  // namespace

BlobRepairer::Setting BlobRepairer::Setting::of(const ClusterRecord& cluster, std::set<layout::DeviceId> down,
                                                const engine::Share& share) {
  Setting setting{.share = share, .down = std::move(down)};
  for (const auto& [id, scheme] : cluster.pools)
    setting.places.emplace(id, Place{pool_of(cluster.devices, id), scheme});
  return setting;
}

// Reads whole stripes, so that rebuilding a unit needs no second read of the others. Ciphertext moves with its tags, so
// repair needs no key.
class BlobRepairer::SegmentSource : public Source {
 public:
  SegmentSource(BlobRepairer& blob_repairer, LeasedLayout& leased, const Setting& setting)
      : blob_repairer_(blob_repairer),
        leased_(leased),
        setting_(setting),
        layout_(std::make_shared<layout::Layout>(leased.resolved.layout)),
        tags_(layout::divide_up(layout_->size, layout::kChunkBytes)) {
    const uint64_t stripe = segment_in(leased).data_shards() * segment_in(leased).stripe_unit_bytes;
    window_bytes_ = std::min({layout::round_up(kLeastReadBytes, stripe), kMostReadBytes, layout_->size});
    window_ = engine::aligned_bytes(window_bytes_);
  }

  uint64_t size() const override { return layout_->size; }
  Task<Summary> finish() override { co_return Summary{}; }
  std::span<const layout::Tag> tags_from(uint64_t offset) const override {
    return std::span(tags_).subspan(offset / layout::kChunkBytes);
  }

  Task<> fill(std::span<std::byte> buffer) override {
    while (!buffer.empty()) {
      if (unused_.empty()) co_await read_window();
      const size_t count = std::min(buffer.size(), unused_.size());
      std::ranges::copy(unused_.first(count), buffer.begin());
      buffer = buffer.subspan(count);
      unused_ = unused_.subspan(count);
    }
  }

 private:
  Task<> read_window() {
    unused_ = {window_.get(), std::min(window_bytes_, size() - read_)};
    setting_.pace(unused_.size());
    const auto tags = std::span(tags_).subspan(read_ / layout::kChunkBytes);
    const engine::Read read{layout_.get(), read_, unused_, tags};
    Future<> done;
    blob_repairer_.engine_.read({&read, 1}, layout_, done.when_done(), {}, setting_.share);
    try {
      co_await blob_repairer_.leases_.settle(leased_, done);
    } catch (const engine::Error& error) {
      throw Unreadable(error.what());
    }
    read_ += unused_.size();
  }

  BlobRepairer& blob_repairer_;
  LeasedLayout& leased_;
  const Setting& setting_;
  const std::shared_ptr<const layout::Layout> layout_;
  std::vector<layout::Tag> tags_;
  uint64_t window_bytes_ = 0;
  engine::AlignedBytes window_;
  std::span<std::byte> unused_;
  uint64_t read_ = 0;
};

Task<BlobRepairer::Outcome> BlobRepairer::repair(RepairJob job, const Setting& setting) {
  const layout::Scheme asked = job.scheme;
  std::optional<BlobRecord> blob;
  const Setting::Place* place = nullptr;
  std::string loss;
  bool is_partly_unread = false;
  LeasedLayout leased;
  // Segments before `offset` are dealt with. Any change to the blob, ours too, means reading its placement again.
  bool is_stale = true;
  for (uint64_t offset = 0;;) {
    if (std::exchange(is_stale, false)) {
      leased.leased_at = leases_.now();
      blob = co_await catalog_.find_blob(job.blob);
      if (!blob) co_return Outcome::done;
      if (blob->segments.back().end() > setting.most_bytes) co_return Outcome::too_large;
      job.scheme = blob->scheme.raised_to(asked);
      if (!setting.places.contains(blob->pool)) throw Error(Code::service_unavailable, "Its pool is new; try again.");
      place = &setting.places.at(blob->pool);
      if (place->pool.widest(job.scheme) == 0) job.scheme = place->fallback;
    }
    if (offset == blob->segments.back().end()) break;
    const Segment segment = layout::touching(blob->segments, offset, 1).front();
    leased.resolved.layout = layout::layout_of(blob->version, segment);
    try {
      bool falls_short = shards_on(segment, setting.given_up) > 0 || !place->pool.protects(segment, job.scheme);
      if (!falls_short && job.verify) {
        const auto only = blob->repair_state ? std::nullopt : setting.unverified_device;
        const Finding finding = co_await verify(leased, only, setting);
        is_partly_unread |= finding == Finding::unread;
        falls_short = finding > Finding::unread;
        // The data is what its writer's checksum is of, so the rest is made again from that alone.
        if (finding == Finding::inconsistent) drop_parity(leased.resolved.layout.pieces[0].segments[0]);
      }
      std::optional<std::set<layout::DeviceId>> shunned;
      if (!falls_short && setting.rebalancer)
        shunned = setting.rebalancer->move(segment, job.scheme, place->pool, setting.down);
      if (falls_short || shunned) {
        is_stale = true;
        Demand demand{job.scheme, setting.is_upkeep, std::move(shunned).value_or(std::set<layout::DeviceId>()),
                      blob->pool, segment.is_encrypted};
        const bool is_replaced = co_await rewrite(leased, std::move(demand), setting);
        if (!is_replaced) continue;
      }
    } catch (const Unreadable& error) {
      loss = error.what();
      is_stale = false;
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;
      is_stale = true;
      continue;
    }
    offset = segment.end();
  }

  // A suspicion stands until every shard has been read. A scrub has none, and will come round again.
  if (loss.empty() && is_partly_unread && (blob->repair_state || setting.unverified_device)) {
    co_await catalog_.end_repair(job, asked, RepairState::put_off);
    co_return Outcome::done;
  }
  if (loss.empty()) {
    if (blob->repair_state || job.scheme != blob->scheme) co_await catalog_.end_repair(job, asked, std::nullopt);
    co_return Outcome::done;
  }
  if (blob->repair_state != RepairState::unreadable) {
    spdlog::error("blob {} cannot be read, and crowfly admin lost names its objects: {}", job.blob.hex(), loss);
  }
  if (blob->repair_state != RepairState::unreadable || job.scheme != blob->scheme) {
    co_await catalog_.end_repair(job, asked, RepairState::unreadable);
  }
  throw Unreadable(loss);
}

Task<BlobRepairer::Finding> BlobRepairer::verify(LeasedLayout& leased, std::optional<layout::DeviceId> only,
                                                 const Setting& setting) {
  const auto layout = std::make_shared<const layout::Layout>(leased.resolved.layout);
  const Segment& segment = segment_in(leased);
  Finding finding = Finding::sound;
  engine::Verification wanted{.share = setting.share};
  for (const layout::Shard& shard : segment.shards) {
    if (only && shard.extent.device != only) continue;
    if (setting.down.contains(shard.extent.device)) {
      finding = Finding::unread;
    } else {
      wanted.devices.insert(shard.extent.device);
    }
  }
  // Each step reads about as much in all, however many shards there are, so that the pace is even.
  wanted.bytes =
      layout::round_up(kLeastReadBytes / std::max<size_t>(1, wanted.devices.size()), layout::kStripeUnitBytes);
  std::string fault;
  for (; wanted.offset < segment.shard_bytes(0) && !wanted.devices.empty(); wanted.offset += wanted.bytes) {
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
    } catch (const engine::Error& error) {
      if (!error.shows_damage()) {
        finding = std::max(finding, Finding::unread);
        wanted.devices.erase(error.device());
        continue;
      }
      fault = error.what();
      // Only if all the data is sound can it be trusted over the parity.
      finding = error.fault() == engine::Fault::inconsistent ? Finding::inconsistent : Finding::damaged;
      if (finding == Finding::damaged) break;
    }
  }
  if (finding > Finding::unread) {
    spdlog::warn("blob {} has a damaged shard: {}", layout->pieces[0].blob.id.hex(), fault);
    ++damaged_shards_;
  }
  co_return finding;
}

Task<std::optional<bool>> BlobRepairer::spot_check(layout::BlobId id, layout::DeviceId device) {
  LeasedLayout leased;
  leased.leased_at = leases_.now();
  const std::optional<BlobRecord> blob = co_await catalog_.find_blob(id);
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

// False if the blob changed first.
Task<bool> BlobRepairer::rewrite(LeasedLayout& leased, Demand demand, const Setting& setting) {
  const Segment& segment = segment_in(leased);
  if (shards_on(segment, setting.down) > segment.parity) {
    // An operator may delete what is said to be lost, so a broken connection is not proof enough.
    if (shards_on(segment, arenas_.unreachable_devices()) > segment.parity)
      throw Unreadable("too many of its devices are down");
    throw Error(Code::service_unavailable, "The connection to a device is being made again.");
  }
  SegmentSource source(*this, leased, setting);
  BlobUpload upload(arenas_, buffers_, window_, std::move(demand), setting.share);
  std::exception_ptr error;
  try {
    co_await upload.receive(source, segment.bytes);
    NewBlob replacement = co_await upload.flush();
    for (Segment& written : replacement.segments) {
      written.offset += segment.offset;
      // Full devices made it narrower, and so larger, which mere balance is not worth.
      const size_t width = std::min(segment.data_shards(), layout::divide_up(written.bytes, written.stripe_unit_bytes));
      if (setting.rebalancer && written.data_shards() < width) throw pool_is_full(segment.bytes);
    }
    auto swapped = catalog_.replace_segment(leased.resolved.layout.pieces[0].blob, std::move(replacement));
    const bool is_replaced = co_await swapped;
    if (is_replaced) {
      rewritten_bytes_ += segment.bytes;
      co_return true;
    }
  } catch (...) {
    error = std::current_exception();
  }
  co_await upload.abandon();
  if (error) std::rethrow_exception(error);
  co_return false;
}

}  // namespace crowfly::gateway
