#include <boost/algorithm/string/replace.hpp>
#include <random>

#include "layout/binary.h"
#include "layout/label.h"
#include "layout/plan.h"
#include "layout/stored_form.h"
#include "protocol/data/messages.h"
#include "test/support/catch.h"

using namespace crowfly::layout;

namespace {

const std::vector<Segment> kSegments{
    {0, 2 << 20, kStripeUnitBytes, kChunkBytes, {{{DeviceId{1}, 256, 513}, {}, std::string(32, 'd')}}},
    {2 << 20, 5'000, kStripeUnitBytes, kChunkBytes, {{{DeviceId{2}, 300, 2}, {0x04030201}}}}};

protocol::LayoutReply sample_reply() {
  protocol::LayoutReply reply{.stamp = "stamp", .lease = std::chrono::seconds(30)};
  reply.layout = {(2 << 20) + 5'000, {{0, (2 << 20) + 5'000, {}, 0, kSegments}}};
  return reply;
}

std::string edited(const std::string& from, const std::string& to) {
  const std::string json = protocol::encode(sample_reply());
  REQUIRE(json.find(from) != json.npos);
  return boost::algorithm::replace_first_copy(json, from, to);
}

// Reads within the extents are all that a valid layout may lead to.
void require_contained(const Layout& layout) {
  if (layout.pieces.empty()) return;
  const uint64_t first = layout.pieces.front().object_offset;
  for (const Transfer& transfer : plan(layout, first, layout.pieces.back().object_end() - first)) {
    REQUIRE(transfer.shard_offset + transfer.device_bytes() <= transfer.shard().extent.blocks * kBlockBytes);
  }
}

}  // namespace

TEST_CASE("the stored form of a placement does not change") {
  std::string golden =
      "0100028080800180021000010180028104"
      "0120";
  for (int i = 0; i < 32; ++i) golden += "64";
  golden += "8827800210000102ac0202000401020304";
  CHECK(platform::to_hex(encode_placement(kSegments)) == golden);
  CHECK(decode_placement(*platform::from_hex(golden)) == kSegments);
}

TEST_CASE("a stored placement that is cut short, or from a later release, is refused") {
  std::string stored = encode_placement(kSegments);
  for (size_t length = 0; length < stored.size(); ++length) {
    CHECK_THROWS_AS(decode_placement(stored.substr(0, length)), FormatError);
  }
  stored[0] = 2;
  CHECK_THROWS_AS(decode_placement(stored), UnsupportedError);
  CHECK_THROWS_AS(decode_placement(std::string("\1\1\0", 3)), FormatError);  // A cipher, and no segments.
}

TEST_CASE("a placement at the limits of what validates can be read back") {
  std::vector<Segment> segments{kSegments[1]};
  segments[0].offset = 0;
  segments[0].stripe_unit_bytes = GENERATE(64U << 20, 65U << 20, 4095U << 20);
  segments[0].chunk_bytes = GENERATE(8U << 10, 1U << 20);
  segments[0].shards[0].extent = {DeviceId{UINT32_MAX}, (uint64_t{1} << 48) - 1, kMaxShardBlocks};
  validate(segments, Stage::written);
  CHECK(decode_placement(encode_placement(segments)) == segments);
}

TEST_CASE("a stored number is read only in the form in which it is written") {
  const auto read = [](const std::string& hex) { return BinaryReader(*platform::from_hex(hex)).number(); };
  CHECK(read("00") == 0);
  CHECK(read("8001") == 128);
  CHECK(read("ffffffffffffffffff01") == UINT64_MAX);
  for (const char* hex : {"8000", "818000", "81808080808080808002", "ffffffffffffffffff7f", "8080808080808080808001"}) {
    CAPTURE(hex);
    CHECK_THROWS_AS(read(hex), FormatError);
  }
}

TEST_CASE("the stored form of a label does not change, and any flipped bit voids it") {
  const Label label{ClusterId::parse("000102030405060708090a0b0c0d0e0f"), DeviceId{3}, 5, 1'024};
  LabelBlock block = encode_label(label);
  CHECK(platform::to_hex(platform::chars_of(std::span(block).first(8))) == "43524f57464c5900");
  CHECK(platform::to_hex(platform::chars_of(std::span(block).subspan(12, 40))) ==
        "01000000000102030405060708090a0b0c0d0e0f0500000000000000000400000000000003000000");
  CHECK(decode_label(block) == label);
  for (size_t at = 0; at < block.size(); ++at) {
    block[at] ^= std::byte(1 << at % 8);
    REQUIRE(!decode_label(block));
    block[at] ^= std::byte(1 << at % 8);
  }
}

TEST_CASE("a layout survives its encoding, and fields that a later release adds") {
  CHECK(protocol::decode<protocol::LayoutReply>(protocol::encode(sample_reply())).layout == sample_reply().layout);
  CHECK(protocol::decode<protocol::LayoutReply>(edited("\"chunk\"", "\"hint\":[{}],\"redundancy\":\"none\",\"chunk\""))
            .layout == sample_reply().layout);
}

TEST_CASE("a layout that this release would misread is unsupported") {
  CHECK_THROWS_AS(protocol::decode<protocol::LayoutReply>(edited("\"version\":1", "\"version\":2")), UnsupportedError);
  CHECK_THROWS_AS(protocol::decode<protocol::LayoutReply>(edited("\"chunk\"", "\"redundancy\":\"ec:4+2\",\"chunk\"")),
                  UnsupportedError);
  CHECK_THROWS_AS(
      protocol::decode<protocol::LayoutReply>(edited("\"length\"", "\"cipher\":\"aes-256-xts\",\"length\"")),
      UnsupportedError);
}

TEST_CASE("a bad message is refused with its cause") {
  const auto refused = [](const std::string& json, const std::string& cause) {
    CAPTURE(cause);
    CHECK_THROWS_WITH(protocol::decode<protocol::LayoutReply>(json), has_text(cause));
  };
  refused(edited("\"blocks\":513", "\"blocks\":512"), "too short");
  refused(edited("\"blocks\":513", "\"blocks\":-513"), "\"blocks\" must be a whole number");
  refused(edited("\"blocks\":513", "\"blocks\":513.5"), "\"blocks\" must be a whole number");
  refused(edited("\"device\":1", "\"device\":4294967297"), "\"device\" must be a whole number");
  refused(edited("\"chunk\":65536", "\"chunk\":0"), "power of two");
  refused(edited("\"offset\":2097152", "\"offset\":2097153"), "not consecutive");
  refused(edited("\"blob_offset\":0", "\"blob_offset\":1"), "outside its segments");
  refused(edited("AQIDBA==", ""), "one checksum for each chunk");
  refused(edited("\"feed\"", "\"fed\""), "\"feed\" is missing");
  refused(std::string(100'000, '['), "nested");
  refused("[" + boost::algorithm::replace_all_copy(std::string(100'000, 'x'), "x", "0,") + "0]", "too many values");
  refused("{", "not valid JSON");
}

TEST_CASE("a layout with any digits changed is refused, or stays within its extents") {
  std::mt19937_64 random(3);
  const std::string sound = protocol::encode(sample_reply());
  int accepted = 0;
  for (int round = 0; round < 3'000; ++round) {
    std::string json = sound;
    const size_t at = json.find_first_of("0123456789", random() % (json.size() - 2));
    json.replace(at, 1, std::to_string(random() >> random() % 64));
    try {
      require_contained(protocol::decode<protocol::LayoutReply>(json).layout);
      ++accepted;
    } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch): the other right answer
    }
  }
  CHECK(accepted > 100);
  CHECK(accepted < 2'900);
}
