// The layout protocol's JSON, and reads planned from the layouts in it.

#include <random>

#include "layout/placement.h"
#include "layout/stored_form.h"
#include "protocol/admin/quarantine.h"
#include "protocol/data/batch.h"
#include "protocol/data/chunks.h"
#include "protocol/data/put_batch.h"
#include "protocol/data/put_check.h"
#include "protocol/data/rename.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/plans.h"

namespace crowfly::fuzz {
namespace {

using namespace layout;

// Changing characters seldom makes the numbers that geometry turns on: those at or near a multiple of a power of two.
void change_a_number(std::string& json, std::minstd_rand& random) {
  std::vector<size_t> starts;
  for (size_t at = 1; at < json.size(); ++at) {
    if (json[at - 1] == ':' && json[at] >= '0' && json[at] <= '9') starts.push_back(at);
  }
  if (starts.empty()) return;
  const size_t start = starts[random() % starts.size()];
  uint64_t number = 1 + random() % 3;
  number <<= random() % 64;
  if (random() % 2 == 0) number += random() % 3 - 1;
  json.replace(start, json.find_first_not_of("0123456789", start) - start, std::to_string(number));
}

void check_meaning(const auto& /*message*/, uint32_t /*seed*/) {}

constexpr std::string_view kSecretKey = "secret";

protocol::PoolKeyList sample_pool_keys() { return {.pools = {{{DeviceId{1}}, "key", {"key"}}}}; }

void check_meaning(const protocol::SealedPoolKeys& reply, uint32_t /*seed*/) {
  protocol::PoolKeyList list;
  try {
    list = reply.open(kSecretKey);
  } catch (const FormatError&) {
    return;
  }
  require(protocol::encode(list) == protocol::encode(sample_pool_keys()), "no edit changes the keys that were sealed");
}

void check_meaning(const protocol::LayoutReply& reply, uint32_t seed) { check_reads(reply.layout, seed); }

void check_meaning(const protocol::BatchReply& reply, uint32_t seed) {
  protocol::PackedObjects again;
  for (size_t index = 0; index < reply.objects.size(); ++index) {
    const protocol::BatchEntry entry = reply.objects[index];
    again.add(entry);
    require(again[index] == entry, "a batch's object survives its packing");
    Layout layout;
    try {
      layout = protocol::unpack_layout(entry);
    } catch (const FormatError&) {
      continue;
    }
    require(layout.covers(0, entry.size), "a batch's layout covers its object");
    check_reads(layout, seed);
  }
}

void check_meaning(const protocol::CommitRequest& request, uint32_t seed) { check_blob(request.segments, seed); }
void check_meaning(const protocol::CommitBatchRequest& request, uint32_t seed) {
  for (const auto& object : request.objects) check_blob(object.segments, seed);
}

// A writer may stop anywhere in what it was granted.
void check_meaning(const protocol::Grant& grant, uint32_t seed) {
  for (const Segment& granted : grant.segments) {
    Segment used = granted;
    shorten(used, 1 + seed % granted.bytes);
    validate({&used, 1}, Stage::reserved);
    for (size_t i = 0; i < used.shards.size(); ++i) {
      const Extent& extent = used.shards[i].extent;
      const Extent& whole =
          granted.shards[i < used.data_shards() ? i : i - used.data_shards() + granted.data_shards()].extent;
      require(extent.device == whole.device && extent.first_block == whole.first_block && extent.blocks <= whole.blocks,
              "a shortened segment lies within its grant");
    }
  }
}

template <class Message>
bool run_as(std::string_view json, uint32_t seed) {
  Message message;
  try {
    message = protocol::decode<Message>(json);
  } catch (const FormatError&) {
    return false;
  }
  const std::string again = protocol::encode(message);
  require(std::ranges::all_of(again, [](char byte) { return byte >= ' ' && byte <= '~'; }),
          "an encoded message is fit for a header");
  require(protocol::encode(protocol::decode<Message>(again)) == again, "a message survives its encoding");
  check_meaning(message, seed);
  return true;
}

// Changes to base64 would seldom make sense of what lies beneath it.
bool run_as_packed(std::string_view packed, uint32_t seed) {
  protocol::BatchReply reply;
  try {
    reply.objects = protocol::PackedObjects(std::string(packed));
  } catch (const FormatError&) {
    return false;
  }
  require(run_as<protocol::BatchReply>(protocol::encode(reply), seed), "packed objects make a valid message");
  require(protocol::decode_raw(protocol::encode_raw(reply)).objects.bytes() == packed,
          "packed objects survive the raw form");
  return true;
}

template <class Message>
bool run_as_binary(std::string_view bytes, uint32_t /*seed*/) try {
  const auto wire = Input(bytes).take<typename Message::Wire>();
  require(Message::decode(wire).encode() == wire, "a sidecar's message survives its encoding");
  return true;
} catch (const FormatError&) {
  return false;
}

constexpr std::array kReaders{run_as_binary<protocol::ChunkQuery>,
                              run_as_binary<protocol::ChunkAnswer>,
                              run_as<protocol::PoolKeyList>,
                              run_as<protocol::SealedPoolKeys>,
                              run_as<protocol::LayoutReply>,
                              run_as<protocol::CommitRequest>,
                              run_as<protocol::Grant>,
                              run_as<protocol::DeviceList>,
                              run_as<protocol::RenewRequest>,
                              run_as<protocol::RenewReply>,
                              run_as<protocol::HoldRequest>,
                              run_as<protocol::HoldReply>,
                              run_as<protocol::ReserveRequest>,
                              run_as<protocol::ExtendRequest>,
                              run_as<protocol::ReleaseRequest>,
                              run_as<protocol::CommitReply>,
                              run_as<ClusterStatus>,
                              run_as<protocol::QuarantineReply>,
                              run_as<ReleaseQuarantineRequest>,
                              run_as<protocol::BatchRequest>,
                              run_as<protocol::ListRequest>,
                              run_as<protocol::RenameRequest>,
                              run_as<protocol::RenameReply>,
                              run_as<protocol::BatchReply>,
                              run_as<protocol::ReserveBatchRequest>,
                              run_as<protocol::CommitBatchRequest>,
                              run_as<protocol::CommitBatchReply>,
                              run_as<protocol::CheckPutRequest>,
                              run_as<protocol::CheckPutReply>,
                              run_as_packed};

template <class Message>
std::string seed_of(const Message& message) {
  const uint8_t reader = std::ranges::find(kReaders, &run_as<Message>) - kReaders.begin();
  return raw(reader) + raw(uint32_t{70'000}) + protocol::encode(message);
}

protocol::PackedObjects sample_objects(const std::vector<Segment>& segments) {
  protocol::PiecePacker pieces;
  pieces.add(100, {}, 7, encode_placement(segments));
  pieces.add(segments.back().end(), {}, 0, encode_placement(segments));
  protocol::PackedObjects objects;
  objects.add({"key", "\"etag\"", 100 + segments.back().end(), {}, "null", RowId{1}, pieces.take()});
  objects.add({.key = "missing"});
  return objects;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const auto reader = kReaders[input.take<uint8_t>() % kReaders.size()];
  const auto seed = input.take<uint32_t>();
  return reader(input.rest(), seed);
}

Strings seeds() {
  const std::vector<Segment> segments = sample_segments();
  const uint64_t bytes = segments.back().end();
  const protocol::Device device{DeviceId{1}, "jbof", 4096, {"nvme+tcp://127.0.0.1:4420/nqn/1"}, "host"};
  const Checksum checksum = Checksum::of_crc(Algorithm::crc32c, 1);
  const std::string id = BlobId().hex();
  Strings all{
      seed_of(protocol::LayoutReply{
          .layout = {bytes, {{0, 100, {}, 7, {segments[0]}}, {100, bytes - 100, {}, 9, segments}}}}),
      seed_of(protocol::LayoutReply{.form = protocol::LayoutReply::Form::in_body}),
      seed_of(protocol::CommitRequest{.segments = segments, .checksum = checksum, .headers = {{"x-amz-meta-a", "é"}}}),
      seed_of(protocol::DeviceList{.devices = {device}}),
      seed_of(sample_pool_keys()),
      seed_of(protocol::SealedPoolKeys::of(sample_pool_keys(), kSecretKey)),
      raw(uint8_t{0}) + raw(uint32_t{0}) +
          raw(protocol::ChunkQuery{protocol::ChunkQuery::Kind::read, 1, {.bytes = 4096}}.encode()),
      raw(uint8_t{1}) + raw(uint32_t{0}) + raw(protocol::ChunkAnswer{}.encode()),
      seed_of(protocol::ReserveBatchRequest{"bucket", {4096, 1}}),
      seed_of(protocol::CommitBatchRequest{.objects = {{"key", segments, checksum}}}),
      seed_of(protocol::CommitBatchReply{{{"etag", "version"}}}),
      seed_of(protocol::BatchRequest{"bucket", {"key", "é"}}),
      seed_of(protocol::ListRequest{"bucket", "prefix", "/", "after", "61", 5}),
      seed_of(protocol::BatchReply{
          .objects = sample_objects(segments), .common_prefixes = {"a/"}, .next_continuation_token = "61"}),
      raw(uint8_t{kReaders.size() - 1}) + raw(uint32_t{70'000}) + sample_objects(segments).bytes(),
      seed_of(protocol::RenameRequest{"bucket", {{"é", "key", {{"if-match", "*"}}}}, "token"}),
      seed_of(protocol::RenameReply{{{"etag", "version", "null"}}}),
      seed_of(protocol::RenewRequest{.bucket = "bucket"}),
      seed_of(protocol::RenewReply{.changed = {RowId{1}}}),
      seed_of(protocol::HoldRequest{.key = "key", .blobs = {BlobVersion{}}}),
      seed_of(protocol::HoldReply{}),
      seed_of(protocol::CheckPutRequest{"/bucket/key", {{"host", "a"}}}),
      seed_of(protocol::CheckPutReply{"bucket", "key", "upload", 1, "CRC32", {{"host", "a"}}}),
      seed_of(protocol::ReserveRequest{.upload_id = "id", .part_number = 1, .bytes = 2, .expected_bytes = 3}),
      seed_of(protocol::ExtendRequest{.bytes = 1, .controllers = {{DeviceId{1}, "path", "host", 2}}, .offset = 3}),
      seed_of(protocol::ReleaseRequest{.in_doubt = {DeviceId{1}}}),
      seed_of(protocol::CommitReply{.etag = "\"etag\""}),
      seed_of(ClusterStatus{.cluster = id,
                            .devices = {{.id = 1, .trouble = "down", .percent_worn = 1}},
                            .snapshot = {.bytes = 1},
                            .gateways = {{.name = "name"}}}),
      seed_of(protocol::QuarantineReply{.entries = {{.reservation = id, .controllers = {{.path = "path"}}}}}),
      seed_of(ReleaseQuarantineRequest{.reservation = id})};
  for (Segment segment : segments) {
    segment.offset = 0;
    all.push_back(seed_of(protocol::LayoutReply{.layout = {segment.bytes, {{0, segment.bytes, {}, 0, {segment}}}}}));
    all.push_back(seed_of(protocol::CommitRequest{.segments = {segment}, .checksum = checksum}));
    all.push_back(seed_of(protocol::Grant{.segments = {segment}}));
  }
  return all;
}

Strings dictionary() {
  return {"4096",
          "65536",
          "1048576",
          "67108864",
          "134217728",
          "4294967295",
          "1099511627776",
          "281474976710655",
          "9223372036854775807",
          "-1",
          "1e9",
          "null",
          "true",
          "[]",
          "{}",
          "[[[[[[[[",
          "\\u0000",
          "\\ud800",
          "AAAA",
          "==",
          R"("cipher":"none",)",
          R"("redundancy":"none",)",
          R"("parity":[],)",
          R"("unchanged":true,)",
          R"("in_body":true,)"};
}

}  // namespace crowfly::fuzz

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 2 == 0) return LLVMFuzzerMutate(data, size, std::min(most, size + 64));
  std::string input(data, data + size);
  crowfly::fuzz::change_a_number(input, random);
  return input.copy(reinterpret_cast<char*>(data), most);
}
