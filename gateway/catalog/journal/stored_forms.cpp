#include "gateway/catalog/journal/stored_forms.h"

#include "layout/binary.h"
#include "layout/checksum.h"
#include "layout/stored_form.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

using layout::BinaryReader;
using layout::BinaryWriter;

constexpr uint64_t kAnchorFormat = 1;
constexpr uint64_t kMostBlocks = uint64_t{1} << 48;

layout::DeviceId read_device(BinaryReader& in) { return static_cast<layout::DeviceId>(in.number(UINT32_MAX)); }

Strength read_strength(BinaryReader& in) {
  return {static_cast<uint32_t>(in.number(UINT32_MAX)), static_cast<uint32_t>(in.number(UINT32_MAX))};
}

std::string read_key(BinaryReader& in, bool may_be_empty) {
  const std::string_view key = in.string();
  if (key.size() != layout::kKeyBytes && !(key.empty() && may_be_empty))
    throw layout::FormatError("a key is not whole");
  return std::string(key);
}

void write_log(BinaryWriter& out, const JournalLog& log) {
  out.string(log.id.raw());
  out.number(number(log.device));
  out.string(log.key);
  out.string(encode_log_extents(log.extents));
  out.number(log.controller ? 1 : 0);
  if (!log.controller) return;
  out.string(log.controller->path);
  out.string(log.controller->host_nqn);
  out.number(log.controller->id);
  out.string(log.controller->head);
}

JournalLog read_log(BinaryReader& in) {
  JournalLog log{ReservationId::from_raw(in.string()), read_device(in), read_key(in, false)};
  log.extents = decode_log_extents(log.device, in.string());
  if (in.number(1) == 0) return log;
  log.controller = {log.device, std::string(in.string()), std::string(in.string()),
                    static_cast<uint16_t>(in.number(UINT16_MAX)), std::string(in.string())};
  return log;
}

StoredSnapshot read_snapshot(BinaryReader& in) {
  StoredSnapshot snapshot{in.number(), WallTime(std::chrono::milliseconds(in.number(INT64_MAX)))};
  snapshot.blob = {layout::BlobId::from_raw(in.string()), in.number()};
  snapshot.segments = layout::decode_placement(in.string());
  if (snapshot.segments.empty()) throw layout::FormatError("a snapshot has no bytes");
  snapshot.key = read_key(in, true);
  return snapshot;
}

}  // namespace

std::string encode_journal_record(const JournalRecord& record) {
  BinaryWriter out;
  out.number(record.number);
  for (const RecordId& id : {record.id, record.parent}) {
    out.number(id.term);
    out.number(id.attempt);
  }
  out.string(record.events);
  out.string(record.changed_rows);
  return out.take();
}

std::vector<JournalRecord> decode_journal_records(std::string_view stored) {
  std::vector<JournalRecord> records;
  for (BinaryReader in(stored); !in.at_end();) {
    records.push_back({in.number(INT64_MAX),
                       {in.number(INT64_MAX), in.number(INT64_MAX)},
                       {in.number(INT64_MAX), in.number(INT64_MAX)},
                       std::string(in.string()),
                       std::string(in.string())});
    if (records.back().parent >= records.back().id) throw layout::FormatError("a record is older than its parent");
  }
  return records;
}

std::string encode_log_extents(const std::vector<layout::Extent>& extents) {
  BinaryWriter out;
  for (const layout::Extent& extent : extents) {
    out.number(extent.first_block);
    out.number(extent.blocks);
  }
  return out.take();
}

std::vector<layout::Extent> decode_log_extents(layout::DeviceId device, std::string_view stored) {
  std::vector<layout::Extent> extents;
  for (BinaryReader in(stored); !in.at_end();)
    extents.push_back({device, in.number(kMostBlocks), in.number(UINT32_MAX)});
  return extents;
}

std::string encode_ancestry(const Ancestry& ancestry) {
  BinaryWriter out;
  out.number(ancestry.restored_in);
  for (const Ancestry::Gap& gap : ancestry.gaps) {
    for (const uint64_t value : {gap.after.first, gap.after.second, gap.before_term}) out.number(value);
  }
  return out.take();
}

Ancestry decode_ancestry(std::string_view stored) {
  BinaryReader in(stored);
  Ancestry ancestry{in.at_end() ? 0 : in.number()};
  while (!in.at_end()) ancestry.gaps.push_back({{in.number(), in.number()}, in.number()});
  return ancestry;
}

std::string encode_anchor(const Anchor& anchor) {
  BinaryWriter out;
  out.number(kAnchorFormat);
  out.string(anchor.cluster.raw());
  out.number(anchor.term);
  out.number(anchor.version);
  out.string(anchor.sealed_keys);
  out.number(anchor.journalled_to);
  for (const Strength& strength : {anchor.full, anchor.least}) {
    out.number(strength.devices);
    out.number(strength.jbofs);
  }
  out.number(anchor.devices.size());
  for (const Anchor::Device& device : anchor.devices) {
    out.number(number(device.id));
    out.string(device.jbof);
    out.number(device.takes_logs ? 1 : 0);
    out.number(device.paths.size());
    for (const std::string& path : device.paths) out.string(path);
  }
  out.number(anchor.snapshots.size());
  for (const StoredSnapshot& snapshot : anchor.snapshots) {
    out.number(snapshot.number);
    out.number(snapshot.taken_at.time_since_epoch().count());
    out.string(snapshot.blob.id.raw());
    out.number(snapshot.blob.generation);
    out.string(layout::encode_placement(snapshot.segments));
    out.string(snapshot.key);
  }
  out.number(anchor.logs.size());
  for (const JournalLog& log : anchor.logs) write_log(out, log);
  out.string(encode_ancestry(anchor.ancestry));
  return out.take();
}

Anchor decode_anchor(std::string_view stored) {
  BinaryReader in(stored);
  if (in.number() != kAnchorFormat) throw layout::UnsupportedError("an anchor needs a later release of Crowfly");
  Anchor anchor{layout::ClusterId::from_raw(in.string()),
                in.number(INT64_MAX),
                in.number(INT64_MAX),
                std::string(in.string()),
                in.number(INT64_MAX),
                read_strength(in),
                read_strength(in)};
  for (uint64_t left = in.number(); left > 0; --left) {
    anchor.devices.push_back({read_device(in), std::string(in.string())});
    Anchor::Device& device = anchor.devices.back();
    device.takes_logs = in.number(1) == 1;
    for (uint64_t paths = in.number(); paths > 0; --paths) device.paths.emplace_back(in.string());
  }
  for (uint64_t left = in.number(); left > 0; --left) anchor.snapshots.push_back(read_snapshot(in));
  for (uint64_t left = in.number(); left > 0; --left) anchor.logs.push_back(read_log(in));
  const std::string_view ancestry = in.string();
  if (ancestry.empty()) throw layout::FormatError("an anchor has no ancestry");  // Only a new catalog's is empty.
  anchor.ancestry = decode_ancestry(ancestry);
  if (!in.at_end()) throw layout::FormatError("an anchor has bytes past its end");
  return anchor;
}

std::string digest_of(Anchor anchor) {
  anchor.term = anchor.version = anchor.journalled_to = 0;
  for (JournalLog& log : anchor.logs) log = {log.id};
  return layout::checksum(layout::Algorithm::sha256, platform::bytes_of(encode_anchor(anchor))).digest;
}

}  // namespace crowfly::gateway
