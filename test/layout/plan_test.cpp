#include "layout/plan.h"

#include <map>

#include "test/support/bytes.h"
#include "test/support/catch.h"

using namespace crowfly;
using namespace crowfly::layout;

namespace {

using Bytes = std::vector<std::byte>;

// Devices as plain arrays, written by dealing out stripe units, with none of the planner's arithmetic.
struct Model {
  std::mt19937_64 random;
  std::map<DeviceId, Bytes> devices;

  // Often on or next to a boundary, where the mistakes are.
  uint64_t awkward(uint64_t most) {
    const uint64_t unit = std::array<uint64_t, 4>{1, kBlockBytes, kChunkBytes, kStripeUnitBytes}[random() % 4];
    const uint64_t near = random() % (most + 1) / unit * unit + random() % 3;
    return std::min(most, near - std::min<uint64_t>(near, 1));
  }

  Segment store(std::span<const std::byte> bytes, uint64_t offset) {
    Segment segment{offset, bytes.size(), kStripeUnitBytes << random() % 2, kChunkBytes >> random() % 5};
    segment.shards.resize(std::min(1 + random() % 4, divide_up(bytes.size(), segment.stripe_unit_bytes)));
    std::vector<Bytes> shards(segment.shards.size());
    for (size_t turn = 0; !bytes.empty(); ++turn) {
      const auto unit = bytes.first(std::min<size_t>(bytes.size(), segment.stripe_unit_bytes));
      Bytes& shard = shards[turn % shards.size()];
      shard.insert(shard.end(), unit.begin(), unit.end());
      bytes = bytes.subspan(unit.size());
    }
    for (size_t i = 0; i < shards.size(); ++i) {
      REQUIRE(segment.shard_bytes(i) == shards[i].size());
      Bytes& device = devices[DeviceId(i)];
      segment.shards[i].extent = {DeviceId(i), device.size() / kBlockBytes, divide_up(shards[i].size(), kBlockBytes)};
      segment.shards[i].checksums.resize(segment.shard_chunks(i));
      device.insert(device.end(), shards[i].begin(), shards[i].end());
      device.resize(round_up(device.size(), kBlockBytes));
    }
    return segment;
  }

  Layout make_object(Bytes& object) {
    Layout layout;
    for (uint64_t pieces = 1 + random() % 3; pieces > 0; --pieces) {
      const Bytes blob = test::random_bytes(1 + awkward(5 << 20), random());
      Piece piece{.object_offset = object.size()};
      for (uint64_t at = 0; at < blob.size(); at = piece.segments.back().end()) {
        const uint64_t bytes = std::min(blob.size() - at, round_up(1 + awkward(6 << 20), kChunkBytes));
        piece.segments.push_back(store(std::span(blob).subspan(at, bytes), at));
      }
      const bool whole = random() % 2 == 0;
      piece.blob_offset = whole ? 0 : awkward(blob.size() - 1);
      piece.length = whole ? blob.size() : 1 + awkward(blob.size() - piece.blob_offset - 1);
      const auto used = std::span(blob).subspan(piece.blob_offset, piece.length);
      object.insert(object.end(), used.begin(), used.end());
      layout.pieces.push_back(piece);
    }
    layout.size = object.size();
    return layout;
  }

  Bytes read(const Layout& layout, uint64_t offset, uint64_t length) {
    Bytes result;
    for (const Transfer& transfer : plan(layout, offset, length)) {
      const uint64_t chunk = transfer.segment->chunk_bytes;
      const uint64_t end = transfer.shard_offset + transfer.bytes;
      REQUIRE(transfer.buffer_offset == result.size());
      REQUIRE(transfer.shard_offset % chunk == 0);
      REQUIRE((end % chunk == 0 || end == transfer.segment->shard_bytes(transfer.shard_index)));
      REQUIRE(transfer.bytes <= (transfer.in_place() ? kMaxTransferBytes : chunk));
      REQUIRE(transfer.skipped + transfer.wanted <= transfer.bytes);
      REQUIRE(transfer.shard_offset + transfer.device_bytes() <= transfer.shard().extent.blocks * kBlockBytes);
      const std::byte* first = &devices[transfer.shard().extent.device][transfer.device_offset() + transfer.skipped];
      result.insert(result.end(), first, first + transfer.wanted);
    }
    return result;
  }
};

}  // namespace

TEST_CASE("a good cut makes headway, and splits no stripe of a coded segment") {
  const uint64_t seed = GENERATE(range(0, 10));
  CAPTURE(seed);
  Model model{std::mt19937_64(seed)};
  Bytes object;
  Layout layout = model.make_object(object);
  for (Piece& piece : layout.pieces) {
    for (Segment& segment : piece.segments) {
      segment.shards.push_back(segment.shards.front());
      segment.parity = 1;
    }
  }
  for (int round = 0; round < 50 && layout.size > 1; ++round) {
    const uint64_t offset = model.awkward(layout.size - 2);
    const uint64_t length = 1 + model.awkward(layout.size - offset - 2);
    const uint64_t cut = good_cut(layout, offset, length);
    CAPTURE(offset, length, cut);
    REQUIRE((offset < cut && cut <= layout.size));
    const std::vector<Transfer> read = plan(layout, offset, cut - offset);
    const auto is_in_last_stripe = [&read](const Transfer& one) {
      return one.segment == read.back().segment && one.stripe() == read.back().stripe();
    };
    if (cut > offset + length) REQUIRE(is_in_last_stripe(read.front()));
    if (cut < layout.size && read.back().segment->is_coded()) REQUIRE_FALSE(is_in_last_stripe(plan(layout, cut, 1)[0]));
  }
}

TEST_CASE("the plan for any range, of a whole layout or a slice, reads what a plain array holds") {
  const uint64_t seed = GENERATE(range(0, 25));
  CAPTURE(seed);
  Model model{std::mt19937_64(seed)};
  Bytes object;
  const Layout layout = model.make_object(object);
  validate(layout);
  for (int round = 0; round < 20; ++round) {
    const uint64_t offset = round == 0 ? 0 : model.awkward(object.size());
    const uint64_t length = round == 0 ? object.size() : model.awkward(object.size() - offset);
    CAPTURE(offset, length);
    const Layout sliced = slice(layout, offset, length);
    validate(sliced);
    for (const Layout* used : {&layout, &sliced}) {
      const Bytes read = model.read(*used, offset, length);
      REQUIRE(read.size() == length);
      REQUIRE(platform::chars_of(read).compare(platform::chars_of(std::span(object).subspan(offset, length))) == 0);
    }
  }
}
