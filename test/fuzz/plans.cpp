#include "test/fuzz/plans.h"

#include <random>

#include "layout/plan.h"
#include "layout/stored_form.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace layout;

constexpr uint64_t kLongestRead = 8 << 20;

struct Place {
  DeviceId device{};
  uint64_t offset = 0;

  bool operator==(const Place&) const = default;
};

// Where docs/reference/formats.md puts one byte of an object.
Place place_of(const Layout& layout, uint64_t byte) {
  const Piece& piece = *std::ranges::find_if(layout.pieces, [&](const Piece& one) { return byte < one.object_end(); });
  byte += piece.blob_offset - piece.object_offset;
  const Segment& segment = *std::ranges::find_if(piece.segments, [&](const Segment& one) { return byte < one.end(); });
  byte -= segment.offset;
  const uint64_t unit = byte / segment.stripe_unit_bytes;
  const Extent& extent = segment.shards.at(unit % segment.data_shards()).extent;
  const uint64_t units_before = unit / segment.data_shards();
  return {extent.device,
          extent.offset_bytes() + units_before * segment.stripe_unit_bytes + byte % segment.stripe_unit_bytes};
}

void check_transfer(const Transfer& transfer) {
  const Shard& shard = transfer.shard();
  const uint64_t chunk = transfer.segment->chunk_bytes;
  const uint64_t shard_bytes = transfer.segment->shard_bytes(transfer.shard_index);
  const uint64_t end = transfer.shard_offset + transfer.bytes;
  require(transfer.shard_offset + transfer.device_bytes() <= shard.extent.blocks * kBlockBytes,
          "planned blocks lie within their extent");
  require(transfer.shard_offset % chunk == 0 && (end == shard_bytes || (end < shard_bytes && end % chunk == 0)),
          "a transfer is whole chunks of its shard");
  require(transfer.bytes <= kMaxTransferBytes, "a transfer fits one command");
  require(transfer.wanted > 0 && transfer.skipped + transfer.wanted <= transfer.bytes,
          "the wanted bytes are among those read");
  require(transfer.in_place() ? transfer.skipped == 0 : transfer.bytes <= chunk,
          "a transfer lands in place, or fits a bounce buffer");
  const Segment& segment = *transfer.segment;
  if (segment.is_coded() && !shard.table_digest.empty()) {
    for (const Shard& parity : std::span(segment.shards).last(segment.parity)) {
      require(segment.spare_table_offset(transfer.shard_index) + segment.shard_chunks(transfer.shard_index) * 4 <=
                  parity.extent.blocks * kBlockBytes,
              "a spare table lies within its parity shard's extent");
    }
  }
  if (shard.table_digest.empty()) {
    require(divide_up(end, chunk) <= shard.checksums.size(), "each chunk has a checksum");
  } else {
    require(round_up(shard_bytes, kBlockBytes) + divide_up(end, chunk) * 4 <= shard.extent.blocks * kBlockBytes,
            "each chunk's entry in the table lies within the extent");
  }
}

void check_plan(const std::vector<Transfer>& transfers, const Layout& whole, uint64_t offset, uint64_t length) {
  uint64_t filled = 0;
  for (const Transfer& transfer : transfers) {
    check_transfer(transfer);
    require(transfer.buffer_offset == filled && transfer.wanted <= length - filled, "transfers stay in the buffer");
    for (const uint64_t byte : {uint64_t{0}, transfer.wanted - 1}) {
      const Place planned{transfer.shard().extent.device, transfer.device_offset() + transfer.skipped + byte};
      require(planned == place_of(whole, offset + filled + byte), "a byte is read from where it lies");
    }
    filled += transfer.wanted;
  }
  require(filled == length, "transfers fill the buffer");
}

}  // namespace

void check_reads(const Layout& layout, uint32_t seed) {
  if (layout.pieces.empty()) return require(!layout.covers(0, 1), "no pieces cover nothing");
  const uint64_t first = layout.pieces.front().object_offset;
  const uint64_t end = layout.pieces.back().object_end();
  require(!layout.covers(first, end - first + 1) && !layout.covers(end - 1, UINT64_MAX) && !layout.covers(first - 1, 1),
          "a layout covers no more than its pieces");
  std::minstd_rand random(seed);
  const uint64_t tail = std::min(end - first, kLongestRead);
  const uint64_t middle = first + (uint64_t{random()} << 16 ^ random()) % (end - first);
  for (const auto& [offset, length] :
       {std::pair(first, tail), {end - tail, tail}, {middle, 1 + random() % std::min(end - middle, kLongestRead)}}) {
    require(layout.covers(offset, length), "a layout covers its pieces");
    check_plan(plan(layout, offset, length), layout, offset, length);
    const Layout sliced = slice(layout, offset, length);
    validate(sliced);
    check_plan(plan(sliced, offset, length), layout, offset, length);
  }
}

void check_blob(const std::vector<Segment>& segments, uint32_t seed) {
  require(decode_placement(encode_placement(segments)) == segments, "a valid placement survives being stored");
  if (segments.empty()) return;
  const Layout layout{segments.back().end(), {{0, segments.back().end(), {}, 0, segments}}};
  validate(layout);
  check_reads(layout, seed);
}

std::vector<Segment> sample_segments() {
  constexpr uint32_t kUnit = kStripeUnitBytes;
  return {{0, 2 * kUnit, kUnit, kChunkBytes, {{{DeviceId{1}, 256, 513}, {}, std::string(32, 'd')}}},
          {2 * kUnit, 3 * kUnit, kUnit, kUnit, {{{DeviceId{1}, 800, 512}, {1, 2}}, {{DeviceId{2}, 256, 256}, {3}}}},
          {5 * kUnit,
           4 * kUnit,
           kUnit,
           kChunkBytes,
           {{{DeviceId{1}, 2'000, 513}, {}, std::string(32, 'a')},
            {{DeviceId{2}, 2'000, 513}, {}, std::string(32, 'b')},
            {{DeviceId{3}, 2'000, 515}, {}, std::string(32, 'p')}},
           1},
          {9 * kUnit, 5'000, kUnit, kChunkBytes, {{{DeviceId{2}, 600, 2}, {4}}, {{DeviceId{3}, 600, 2}, {4}}}, 1}};
}

}  // namespace crowfly::fuzz
