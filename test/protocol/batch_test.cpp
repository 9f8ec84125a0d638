#include "protocol/data/batch.h"

#include "layout/stored_form.h"
#include "test/support/catch.h"

namespace crowfly::protocol {
namespace {

using namespace layout;
using namespace std::chrono_literals;

const std::vector<Segment> kSegments{{.bytes = 100, .shards = {{{DeviceId{1}, 256, 1}, {7}}}}};
const BlobVersion kBlob{BlobId::parse(std::string(32, 'b')), 3};

std::string pieces_of(std::initializer_list<std::pair<uint64_t, uint64_t>> offsets_and_lengths) {
  PiecePacker packer;
  for (const auto& [offset, length] : offsets_and_lengths)
    packer.add(length, kBlob, offset, encode_placement(kSegments));
  return packer.take();
}

TEST_CASE("a batch's objects survive their message") {
  const std::string pieces = pieces_of({{10, 90}, {0, 5}});
  const std::vector<BatchEntry> entries{{"a\"\\\x01é", "\"etag\"", 95, 1'700'000'000'000ms, "null", RowId{300}, pieces},
                                        {.key = "missing"}};
  BatchReply reply{.feed = 9, .common_prefixes = {"p\n/"}, .next_continuation_token = "70"};
  for (const BatchEntry& entry : entries) reply.objects.add(entry);

  const auto again = GENERATE(false, true) ? decode_raw(encode_raw(reply)) : decode<BatchReply>(encode(reply));
  REQUIRE(again.objects.size() == 2);
  CHECK(again.objects[0] == entries[0]);
  CHECK(again.objects[1] == entries[1]);
  CHECK(again.common_prefixes == reply.common_prefixes);
  CHECK(unpack_layout(again.objects[0]) == Layout{95, {{0, 90, kBlob, 10, kSegments}, {90, 5, kBlob, 0, kSegments}}});
}

TEST_CASE("a listing asks for 1,000 keys unless it says otherwise") {
  CHECK(decode<ListRequest>(R"({"bucket": "b"})").max_keys == 1'000);
  CHECK(decode<ListRequest>(encode(ListRequest{.max_keys = 0})).max_keys == 0);
}

TEST_CASE("fields that a later release adds to an object are passed over") {
  PackedObjects packed;
  packed.add({.key = "k", .etag = "e"});
  BinaryWriter longer;
  longer.string(std::string(BinaryReader(packed.bytes()).string()) + "more");
  const PackedObjects both(longer.take() + packed.bytes());
  REQUIRE(both.size() == 2);
  CHECK(both[0] == both[1]);
}

TEST_CASE("packed objects that are cut short, or too many, are refused") {
  PackedObjects packed;
  packed.add({.key = "key", .etag = "etag"});
  for (size_t bytes = 1; bytes < packed.bytes().size(); ++bytes) {
    CHECK_THROWS_AS(PackedObjects(packed.bytes().substr(0, bytes)), FormatError);
  }
  while (packed.size() < kMaxBatchObjects) packed.add({});
  CHECK(PackedObjects(packed.bytes()).size() == kMaxBatchObjects);
  packed.add({});
  CHECK_THROWS_AS(PackedObjects(packed.bytes()), FormatError);
}

TEST_CASE("a packed layout must be exactly its object, within its blobs") {
  CHECK(unpack_layout({.size = 0, .pieces = pieces_of({})}).pieces.empty());
  CHECK_THROWS_AS(unpack_layout({.size = 1, .pieces = pieces_of({})}), GeometryError);
  CHECK_THROWS_AS(unpack_layout({.size = 51, .pieces = pieces_of({{0, 50}})}), GeometryError);
  CHECK_THROWS_AS(unpack_layout({.size = 49, .pieces = pieces_of({{0, 50}})}), GeometryError);
  CHECK_THROWS_AS(unpack_layout({.size = 50, .pieces = pieces_of({{51, 50}})}), GeometryError);
  CHECK_THROWS_AS(unpack_layout({.pieces = "\x03"}), UnsupportedError);
}

}  // namespace
}  // namespace crowfly::protocol
