// The journal as a restore reads it: label areas, anchors, logs and records.

#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/recovery/frames.h"
#include "gateway/recovery/label_area.h"
#include "gateway/recovery/seal.h"
#include "platform/text.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/plans.h"

namespace crowfly::fuzz {
namespace {

using namespace gateway;
using layout::kBlockBytes;

enum class Kind : uint8_t { records, anchor, slot, first_anchor_format, log };

const std::vector<MasterKey> kKeys{MasterKey(std::string(MasterKey::kBytes, 'k'))};
const JournalLog kLog{ReservationId::from_raw("0123456789abcdef"),
                      layout::DeviceId{1},
                      std::string(layout::kKeyBytes, 'l'),
                      {{layout::DeviceId{1}, 5, 3}, {layout::DeviceId{1}, 0, 5}}};

bool run_records(std::string_view stored) {
  std::string again;
  for (const JournalRecord& record : decode_journal_records(stored)) again += encode_journal_record(record);
  require(again == stored, "records have one stored form");
  return true;
}

bool run_slot(std::string_view blocks) {
  const uint64_t count = anchor_blocks(blocks);
  const std::optional<SealedAnchor> sealed = decode_sealed_anchor(blocks);
  if (!sealed) return false;
  require(count == layout::divide_up(blocks.size(), kBlockBytes) || count * kBlockBytes < blocks.size(),
          "an anchor's first block says how many to read");
  return sealed->open(kKeys).version == sealed->version;
}

// Three frames, of which the second is two blocks long, and an edit anywhere.
bool run_log(const Edit& edit) {
  const Strings written{"first", std::string(5'000, 's'), "third"};
  const std::array<uint64_t, 4> starts{0, 1, 3, 4};
  std::string sound;
  for (size_t i = 0; i < written.size(); ++i) sound += platform::chars_of(encode_frame(kLog, starts[i], written[i]));
  sound.resize(kLog.blocks() * kBlockBytes);
  std::string edited = edit.applied_to(sound);
  edited.resize(sound.size());

  Strings found;
  const auto read = [&edited](const layout::Extent& extent, std::span<std::byte> into) {
    require(extent.end_block() <= kLog.blocks() && into.size() == extent.blocks * kBlockBytes,
            "it reads within the log");
    const uint64_t first = extent.first_block >= 5 ? extent.first_block - 5 : extent.first_block + 3;
    std::ranges::copy(platform::bytes_of(edited).subspan(first * kBlockBytes, into.size()), into.begin());
  };
  const LogScan scan = scan_log(kLog, 0, read, [&found](std::string_view records) { found.emplace_back(records); });
  for (const std::string& one : found) require(std::ranges::count(written, one) == 1, "only what was written is found");
  for (size_t i = 0; i < written.size(); ++i) {
    const auto frame_in = [&](const std::string& log) {
      return log.substr(starts[i] * kBlockBytes, (starts[i + 1] - starts[i]) * kBlockBytes);
    };
    const auto count = std::ranges::count(found, written[i]);
    require(count == 1 || (count == 0 && frame_in(edited) != frame_in(sound)),
            "a sound frame is found, whatever is before it");
    require(count == 1 || scan.unbroken_blocks <= starts[i], "a missing frame is noticed");
  }
  return found == written;
}

Anchor sample_anchor() {
  Anchor anchor{{}, 7, 3, "sealed", 9, {3, 2}, {2, 1}, {{layout::DeviceId{1}, "a", {"file:///a"}, true}}};
  anchor.snapshots.push_back({1, {}, {}, {sample_segments().front()}, kLog.key});
  anchor.logs.push_back(kLog);
  anchor.logs.back().controller = {layout::DeviceId{1}, "path", "nqn", 4, "head"};
  return anchor;
}

}  // namespace

bool run(std::string_view bytes) try {
  Input input(bytes);
  switch (input.take<Kind>()) {
    case Kind::records:
      return run_records(input.rest());
    case Kind::anchor:
      require(encode_anchor(decode_anchor(input.rest())) == input.rest(), "an anchor has one stored form");
      return true;
    case Kind::slot:
      return run_slot(Fenced(input.rest()).view());
    case Kind::first_anchor_format:
      return open_first_anchor_format(kKeys, Fenced(input.rest()).view()).has_value();
    default:
      return run_log(input.take<Edit>());
  }
} catch (const layout::FormatError&) {
  return false;
} catch (const BrokenSeal&) {
  return false;
}

Strings seeds() {
  return {raw(Kind::records) + encode_journal_record({5, {2, 1}, {1, 8}, "events", "rows"}),
          raw(Kind::anchor) + encode_anchor(sample_anchor()), raw(Kind::slot) + seal_anchor(kKeys[0], sample_anchor()),
          raw(Kind::log) + raw(Edit())};
}

Strings dictionary() { return {"CROWROOT", "CROWSEAL", "89abcdef", "\x80\x02", std::string(9, '\xff') + '\x01'}; }

}  // namespace crowfly::fuzz
