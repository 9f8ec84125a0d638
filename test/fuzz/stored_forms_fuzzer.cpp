// Placements and change records as the catalog stores them, and devices' labels.

#include <cstring>

#include "gateway/catalog/changes/change_record.h"
#include "gateway/catalog/db/codec.h"
#include "layout/crc.h"
#include "layout/label.h"
#include "layout/stored_form.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/plans.h"

namespace crowfly::fuzz {
namespace {

using namespace layout;

enum class Kind : uint8_t { placement, label, label_with_right_crc, events, row_changes };

bool run_placement(std::string_view stored, uint32_t seed) {
  std::vector<Segment> segments;
  try {
    segments = decode_placement(stored);
  } catch (const FormatError&) {
    return false;
  }
  require(encode_placement(segments) == stored, "a placement has one stored form, so no stored bit is ignored");
  check_blob(segments, seed);
  return true;
}

bool run_label(LabelBlock block, bool mend_crc) try {
  constexpr size_t kCrcAt = 8;
  constexpr size_t kVersionAt = 12;
  constexpr size_t kFieldsEnd = 52;
  const uint32_t crc = crc32c(std::span(block).subspan(kVersionAt));
  if (mend_crc) std::memcpy(&block[kCrcAt], &crc, sizeof crc);
  const std::optional<Label> label = decode_label(block);
  if (!label) return false;
  require(std::memcmp(&block[kCrcAt], &crc, sizeof crc) == 0, "a label's CRC is right");
  const LabelBlock again = encode_label(*label);
  require(
      decode_label(again) == label && std::memcmp(&again[kVersionAt], &block[kVersionAt], kFieldsEnd - kVersionAt) == 0,
      "a label survives being written again");
  return true;
} catch (const UnsupportedError&) {
  return false;
}

bool run_record(Kind kind, std::string_view stored) try {
  std::string again;
  if (kind == Kind::row_changes) {
    std::pmr::monotonic_buffer_resource arena;
    again = gateway::encode_row_changes(gateway::decode_row_changes(stored, arena));
    // An older format's record is read as one of today's.
    if (again.front() != stored.front()) {
      require(gateway::encode_row_changes(gateway::decode_row_changes(again, arena)) == again,
              "an older change record converts to a sound one");
      return true;
    }
  } else {
    for (const gateway::ObjectEvent& event : gateway::decode_events(stored)) again += gateway::encode_event(event);
  }
  require(again == stored, "a change record has one stored form");
  return true;
} catch (const FormatError&) {
  return false;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const auto kind = input.take<Kind>();
  if (kind == Kind::events || kind == Kind::row_changes) return run_record(kind, input.rest());
  if (kind != Kind::label && kind != Kind::label_with_right_crc) {
    const auto seed = input.take<uint32_t>();
    return run_placement(input.rest(), seed);
  }
  return run_label(input.take<LabelBlock>(), kind == Kind::label_with_right_crc);
}

Strings seeds() {
  const std::string label = raw(encode_label({{}, DeviceId{3}, 5, 1'024})).substr(0, 64);
  Strings all{raw(Kind::label) + label, raw(Kind::label_with_right_crc) + label};
  const std::string head = raw(Kind::placement) + raw(uint32_t{1});
  all.push_back(head + encode_placement(sample_segments()));
  for (const Segment& segment : sample_segments()) all.push_back(head + encode_placement({&segment, 1}));
  const auto values = gateway::sql::encode(3, std::optional<int>(), -1, std::string("a"));
  all.push_back(raw(Kind::row_changes) + gateway::encode_row_changes({{"objects", {}, 0b111, values}}));
  all.push_back(raw(Kind::row_changes) + '\x0a' +
                gateway::encode_row_changes({{"buckets", {}, 0b111, values}}).substr(1));
  all.push_back(raw(Kind::events) + gateway::encode_event({.key = "key", .is_marker = true}));
  return all;
}

Strings dictionary() {
  return {"\x80\x02", "\x80\x80\x01", "\x80\x80\x40", "\x80\x80\x80\x20", std::string(9, '\xff') + '\x01'};
}

}  // namespace crowfly::fuzz
