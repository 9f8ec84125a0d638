// The layout protocol's JSON, and reads planned from the layouts in it.

#include <random>

#include "layout/batch.h"
#include "layout/placement.h"
#include "layout/put_batch.h"
#include "layout/stored_form.h"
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

void check_meaning(const LayoutReply& reply, uint32_t seed) { check_reads(reply.layout, seed); }

void check_meaning(const BatchReply& reply, uint32_t seed) {
  PackedObjects again;
  for (size_t index = 0; index < reply.objects.size(); ++index) {
    const BatchEntry entry = reply.objects[index];
    again.add(entry);
    require(again[index] == entry, "a batch's object survives its packing");
    Layout layout;
    try {
      layout = unpack_layout(entry);
    } catch (const FormatError&) {
      continue;
    }
    require(layout.covers(0, entry.size), "a batch's layout covers its object");
    check_reads(layout, seed);
  }
}

void check_meaning(const CommitRequest& request, uint32_t seed) { check_blob(request.segments, seed); }
void check_meaning(const CommitBatchRequest& request, uint32_t seed) {
  for (const auto& object : request.objects) check_blob(object.segments, seed);
}

// A writer may stop anywhere in what it was granted.
void check_meaning(const Grant& grant, uint32_t seed) {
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
    message = decode<Message>(json);
  } catch (const FormatError&) {
    return false;
  }
  const std::string again = encode(message);
  require(std::ranges::all_of(again, [](char byte) { return byte >= ' ' && byte <= '~'; }),
          "an encoded message is fit for a header");
  require(encode(decode<Message>(again)) == again, "a message survives its encoding");
  check_meaning(message, seed);
  return true;
}

// Changes to base64 would seldom make sense of what lies beneath it.
bool run_as_packed(std::string_view packed, uint32_t seed) {
  BatchReply reply;
  try {
    reply.objects = PackedObjects(std::string(packed));
  } catch (const FormatError&) {
    return false;
  }
  require(run_as<BatchReply>(encode(reply), seed), "packed objects make a valid message");
  require(decode_raw(encode_raw(reply)).objects.bytes() == packed, "packed objects survive the raw form");
  return true;
}

constexpr std::array kReaders{run_as<LayoutReply>,
                              run_as<CommitRequest>,
                              run_as<Grant>,
                              run_as<DeviceList>,
                              run_as<RenewRequest>,
                              run_as<RenewReply>,
                              run_as<HoldRequest>,
                              run_as<HoldReply>,
                              run_as<ReserveRequest>,
                              run_as<ExtendRequest>,
                              run_as<ReleaseRequest>,
                              run_as<CommitReply>,
                              run_as<Status>,
                              run_as<BatchRequest>,
                              run_as<ListRequest>,
                              run_as<BatchReply>,
                              run_as<ReserveBatchRequest>,
                              run_as<CommitBatchRequest>,
                              run_as<CommitBatchReply>,
                              run_as_packed};

template <class Message>
std::string seed_of(const Message& message) {
  const uint8_t reader = std::ranges::find(kReaders, &run_as<Message>) - kReaders.begin();
  return raw(reader) + raw(uint32_t{70'000}) + encode(message);
}

PackedObjects sample_objects(const std::vector<Segment>& segments) {
  PiecePacker pieces;
  pieces.add(100, {}, 7, encode_placement(segments));
  pieces.add(segments.back().end(), {}, 0, encode_placement(segments));
  PackedObjects objects;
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
  const Device device{DeviceId{1}, "jbof", 4096, {"nvme+tcp://127.0.0.1:4420/nqn/1"}, "host"};
  const Checksum checksum = Checksum::of_crc(Algorithm::crc32c, 1);
  Strings all{
      seed_of(LayoutReply{.layout = {bytes, {{0, 100, {}, 7, {segments[0]}}, {100, bytes - 100, {}, 9, segments}}}}),
      seed_of(LayoutReply{.form = LayoutReply::Form::in_body}),
      seed_of(CommitRequest{.segments = segments, .checksum = checksum, .headers = {{"x-amz-meta-a", "é"}}}),
      seed_of(DeviceList{.devices = {device}}),
      seed_of(ReserveBatchRequest{"bucket", {4096, 1}}),
      seed_of(CommitBatchRequest{.objects = {{"key", segments, checksum}}}),
      seed_of(CommitBatchReply{{{"etag", "version"}}}),
      seed_of(BatchRequest{"bucket", {"key", "é"}}),
      seed_of(ListRequest{"bucket", "prefix", "/", "after", "61", 5}),
      seed_of(
          BatchReply{.objects = sample_objects(segments), .common_prefixes = {"a/"}, .next_continuation_token = "61"}),
      raw(uint8_t{kReaders.size() - 1}) + raw(uint32_t{70'000}) + sample_objects(segments).bytes(),
      seed_of(RenewRequest{.bucket = "bucket"}),
      seed_of(RenewReply{.changed = {RowId{1}}}),
      seed_of(HoldRequest{.key = "key", .blobs = {BlobVersion{}}}),
      seed_of(HoldReply{}),
      seed_of(ReserveRequest{.upload_id = "id", .part_number = 1, .bytes = 2, .expected_bytes = 3}),
      seed_of(ExtendRequest{.bytes = 1, .controllers = {{DeviceId{1}, "path", "host", 2}}, .offset = 3}),
      seed_of(ReleaseRequest{.in_doubt = {DeviceId{1}}}),
      seed_of(CommitReply{.etag = "\"etag\""}),
      seed_of(Status{.devices = {{.device = device, .trouble = "down"}}})};
  for (Segment segment : segments) {
    segment.offset = 0;
    all.push_back(seed_of(LayoutReply{.layout = {segment.bytes, {{0, segment.bytes, {}, 0, {segment}}}}}));
    all.push_back(seed_of(CommitRequest{.segments = {segment}, .checksum = checksum}));
    all.push_back(seed_of(Grant{.segments = {segment}}));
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
