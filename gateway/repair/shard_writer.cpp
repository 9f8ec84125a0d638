#include "gateway/repair/shard_writer.h"

#include <algorithm>

#include "layout/crc.h"
#include "layout/parity.h"
#include "layout/tables.h"
#include "platform/async/together.h"
#include "platform/text.h"
#include "sdk/engine/aligned_bytes.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr uint64_t kMostStripesAtOnce = 4;
constexpr uint64_t kMostBufferBytes = 16 << 20;  // Unless one stripe needs more.

class ShardWriter {
 public:
  ShardWriter(const SegmentReader& reader, layout::Segment segment, const ShardPlaces& places, bool has_absent_shards)
      : reader_(reader),
        segment_(std::move(segment)),
        places_(places),
        unit_(segment_.stripe_unit_bytes),
        width_(segment_.data_shards()),
        stripes_(layout::divide_up(segment_.shard_bytes(0), unit_)),
        checksums_(segment_.shards.size()),
        tags_(width_) {
    if (segment_.is_coded() && places.rbegin()->first >= width_) {
      coder_ = layout::Coder::for_parity(width_, segment_.parity);
      end_ = width_;
    } else if (width_ > 1) {
      first_ = places.begin()->first;
      end_ = places.rbegin()->first + 1;
    }
    reads_per_byte_ = has_absent_shards && segment_.is_coded() ? layout::divide_up(width_, end_ - first_) : 1;
    for (size_t shard = 0; shard < checksums_.size(); ++shard) checksums_[shard].resize(segment_.shard_chunks(shard));
    for (size_t shard = first_; shard < end_; ++shard) tags_[shard].resize(segment_.shard_chunks(shard));
  }

  Task<layout::Segment> run() {
    const uint64_t lanes = std::clamp(kMostBufferBytes / buffer_bytes(), uint64_t{1}, kMostStripesAtOnce);
    std::vector<Future<>> steps;
    steps.reserve(lanes);
    for (uint64_t lane = 0; lane < std::min(lanes, stripes_); ++lane) steps.push_back(start(write_stripes()));
    co_await all_of(std::exchange(steps, {}));
    co_await write_tables();
    for (const auto& [shard, place] : places_) place.arena->channel->flush(steps.emplace_back().when_done());
    co_await all_of(std::move(steps));
    co_return std::move(segment_);
  }

 private:
  // The units of data that are read, and then those of parity.
  uint64_t buffer_bytes() const {
    if (width_ == 1) return std::min(unit_, layout::round_up(segment_.bytes, kBlockBytes));
    return (end_ - first_ + (coder_ ? segment_.parity : 0)) * unit_;
  }

  size_t original_of(size_t shard) const { return width_ == 1 ? 0 : shard; }

  std::span<std::byte> unit_in(std::span<std::byte> buffer, size_t shard, uint64_t stripe) const {
    const uint64_t start = stripe * unit_;
    const uint64_t bytes = std::clamp(segment_.shard_bytes(shard), start, start + unit_) - start;
    return buffer.subspan((original_of(shard) - first_) * unit_, bytes);
  }

  Task<> write_stripes() {
    const engine::AlignedBytes storage = engine::aligned_bytes(buffer_bytes());
    const std::span buffer(storage.get(), buffer_bytes());
    try {
      while (next_stripe_ < stripes_) {
        const uint64_t stripe = next_stripe_++;
        co_await read_stripe(stripe, buffer);
        if (coder_) make_parity(stripe, buffer);
        std::vector<Future<>> writes;
        for (const auto& [shard, place] : places_) {
          const std::span bytes = unit_in(buffer, shard, stripe);
          if (!bytes.empty()) writes.push_back(write(shard, stripe * unit_, bytes));
        }
        co_await all_of(std::move(writes));
      }
    } catch (...) {
      next_stripe_ = stripes_;
      throw;
    }
  }

  Task<> read_stripe(uint64_t stripe, std::span<std::byte> buffer) {
    const uint64_t offset = (stripe * width_ + first_) * unit_;
    if (offset >= segment_.bytes) co_return;
    const std::span data = buffer.first(std::min(buffer.size(), (end_ - first_) * unit_));
    const std::span read = data.first(std::min(data.size(), segment_.bytes - offset));
    std::vector<layout::Tag> tags(layout::divide_up(read.size(), segment_.chunk_bytes));
    reader_.pace(read.size() * reads_per_byte_);
    co_await reader_.read(offset, read, tags);
    std::ranges::fill(data.subspan(read.size()), std::byte{0});
    const uint64_t chunks = unit_ / segment_.chunk_bytes;
    for (size_t at = 0; at < tags.size(); ++at) tags_[first_ + at / chunks][stripe * chunks + at % chunks] = tags[at];
    for (size_t shard = first_; shard < end_; ++shard) sum(shard, stripe, buffer);
  }

  void make_parity(uint64_t stripe, std::span<std::byte> buffer) {
    std::vector<std::byte*> units;
    units.reserve(segment_.shards.size());
    for (size_t shard = 0; shard < segment_.shards.size(); ++shard) units.push_back(&buffer[shard * unit_]);
    const std::vector<const std::byte*> data(units.begin(), units.begin() + static_cast<ptrdiff_t>(width_));
    coder_->make(data, layout::round_up(unit_in(buffer, 0, stripe).size(), kBlockBytes),
                 std::span(units).subspan(width_));
    for (auto place = places_.lower_bound(width_); place != places_.end(); ++place) sum(place->first, stripe, buffer);
  }

  void sum(size_t shard, uint64_t stripe, std::span<std::byte> buffer) {
    const std::span bytes = unit_in(buffer, shard, stripe);
    const uint64_t chunk = segment_.chunk_bytes;
    for (uint64_t at = 0; at < bytes.size(); at += chunk) {
      checksums_[shard][(stripe * unit_ + at) / chunk] =
          layout::crc32c(bytes.subspan(at, std::min(chunk, bytes.size() - at)));
    }
  }

  // Zeroes follow `bytes`, if they are not whole blocks.
  Future<> write(size_t shard, uint64_t offset, std::span<const std::byte> bytes) const {
    const auto& [extent, arena] = places_.at(shard);
    Future<> written;
    arena->channel->write(extent.offset_bytes() + offset, {bytes.data(), layout::round_up(bytes.size(), kBlockBytes)},
                          reader_.share, arena->in_doubt, written.when_done());
    return written;
  }

  Task<> write_tables() {
    std::vector<layout::ShardSums> sums;
    for (size_t shard = 0; shard < segment_.shards.size(); ++shard) {
      layout::ShardSums& its = sums.emplace_back(checksums_[original_of(shard)]);
      if (segment_.has_tags(shard)) its.tags = platform::chars_of(std::as_bytes(std::span(tags_[original_of(shard)])));
    }
    std::map<size_t, std::vector<std::byte>> tables;
    for (const auto& [shard, place] : places_) {
      segment_.shards[shard].extent = place.extent;
      const layout::Shard expected = segment_.shards[shard];
      tables[shard] = layout::record_sums(segment_, shard, sums);
      // Parity may differ, if its first writer got it wrong.
      if (original_of(shard) < width_ && segment_.shards[shard] != expected) {
        throw Error(Code::internal_error, "A shard that was made again does not have the checksums of the old one.");
      }
    }
    std::vector<Future<>> writes;
    for (const auto& [shard, blocks] : tables) {
      if (!blocks.empty()) writes.push_back(write(shard, segment_.table_offset(shard), blocks));
    }
    co_await all_of(std::move(writes));
  }

  const SegmentReader& reader_;
  layout::Segment segment_;
  const ShardPlaces& places_;
  const uint64_t unit_;
  const size_t width_;
  const uint64_t stripes_;
  size_t first_ = 0;  // The data shards that are read.
  size_t end_ = 1;
  uint64_t reads_per_byte_ = 1;
  std::optional<layout::Coder> coder_;
  std::vector<std::vector<uint32_t>> checksums_;
  std::vector<std::vector<layout::Tag>> tags_;
  uint64_t next_stripe_ = 0;
};

}  // namespace

Task<> SegmentReader::read(uint64_t offset, std::span<std::byte> into, std::span<layout::Tag> tags) const {
  const auto layout = std::make_shared<const layout::Layout>(leased.resolved.layout);
  const engine::Read wanted{layout.get(), offset, into, tags};
  Future<> done;
  engine.read({&wanted, 1}, layout, done.when_done(), {}, share);
  try {
    co_await leases.settle(leased, done);
  } catch (const engine::Error& error) {
    throw Unreadable(error.what());
  }
}

Task<layout::Segment> write_shards(const SegmentReader& reader, layout::Segment segment, const ShardPlaces& places,
                                   bool has_absent_shards) {
  ShardWriter writer(reader, std::move(segment), places, has_absent_shards);
  co_return co_await writer.run();
}

}  // namespace crowfly::gateway
