#include "layout/plan.h"

#include <algorithm>
#include <cassert>

namespace crowfly::layout {

void plan(const Segment& segment, uint64_t offset, uint64_t length, uint64_t buffer_offset,
          std::vector<Transfer>& transfers) {
  assert(segment.offset <= offset && offset + length <= segment.end());
  const uint64_t unit = segment.stripe_unit_bytes;
  const uint64_t chunk = segment.chunk_bytes;
  for (uint64_t at = offset - segment.offset; length > 0;) {
    const size_t shard = at / unit % segment.data_shards();
    const uint64_t in_shard = at / unit / segment.data_shards() * unit + at % unit;
    const uint64_t run = std::min({length, unit - at % unit, kMaxTransferBytes});
    const uint64_t skipped = in_shard % chunk;
    const uint64_t to_shard_end = segment.shard_bytes(shard) - (in_shard - skipped);

    Transfer transfer{&segment, shard, in_shard - skipped, 0, skipped, 0, buffer_offset};
    if (skipped == 0 && run == to_shard_end && run % kBlockBytes == 0) {
      transfer.bytes = transfer.wanted = run;
    } else if (skipped == 0 && run >= chunk) {
      transfer.bytes = transfer.wanted = run / chunk * chunk;
    } else {
      transfer.bytes = std::min(chunk, to_shard_end);
      transfer.wanted = std::min(run, transfer.bytes - skipped);
    }
    transfers.push_back(transfer);
    at += transfer.wanted;
    buffer_offset += transfer.wanted;
    length -= transfer.wanted;
  }
}

std::vector<Transfer> plan(const Layout& layout, uint64_t offset, uint64_t length) {
  std::vector<Transfer> transfers;
  plan(layout, offset, length, transfers);
  return transfers;
}

void plan(const Layout& layout, uint64_t offset, uint64_t length, std::vector<Transfer>& transfers) {
  assert(layout.covers(offset, length));
  uint64_t planned = 0;
  for (const Piece& piece : touching(layout.pieces, offset, length)) {
    const size_t first_of_piece = transfers.size();
    uint64_t in_blob = piece.blob_offset + (offset + planned - piece.object_offset);
    const uint64_t end = std::min(in_blob + (length - planned), piece.blob_offset + piece.length);
    for (const Segment& segment : touching(piece.segments, in_blob, end - in_blob)) {
      const uint64_t bytes = std::min(end, segment.end()) - in_blob;
      plan(segment, in_blob, bytes, planned, transfers);
      in_blob += bytes;
      planned += bytes;
    }
    for (Transfer& transfer : std::span(transfers).subspan(first_of_piece)) {
      transfer.blob = &piece.blob;
      transfer.key = piece.key;
    }
  }
}

uint64_t good_cut(const Layout& layout, uint64_t offset, uint64_t length) {
  const uint64_t cut = offset + length;
  const Piece& piece = touching(layout.pieces, cut, 1).front();
  const uint64_t in_blob = piece.blob_offset + (cut - piece.object_offset);
  const Segment& segment = touching(piece.segments, in_blob, 1).front();
  const uint64_t stripe_bytes =
      segment.is_coded() ? segment.data_shards() * segment.stripe_unit_bytes : segment.chunk_bytes;
  const uint64_t in_stripe = (in_blob - segment.offset) % stripe_bytes;
  const uint64_t before = std::min(in_stripe, cut - piece.object_offset);
  if (before < length) return cut - before;
  return std::min({cut + stripe_bytes - in_stripe, cut + segment.end() - in_blob, piece.object_end()});
}

}  // namespace crowfly::layout
