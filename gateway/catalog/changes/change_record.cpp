#include "gateway/catalog/changes/change_record.h"

#include <bit>

#include "layout/binary.h"

namespace crowfly::gateway {
namespace {

// Format 10 is the same, but for the last three columns of a bucket, which are 0 in an ordinary one.
constexpr uint64_t kOldestRecordFormat = 10;
constexpr int kBucketColumnsAdded = 3;

template <class Enum>
Enum read_enum(layout::BinaryReader& in, Enum last) {
  return static_cast<Enum>(in.number(static_cast<uint64_t>(last)));
}

}  // namespace

std::string encode_event(const ObjectEvent& event) {
  layout::BinaryWriter out;
  out.number(static_cast<uint64_t>(event.kind));
  out.number(number(event.bucket));
  out.string(event.key);
  out.number(static_cast<uint64_t>(event.version));
  out.number(number(event.row));
  out.number(event.is_marker ? 1 : 0);
  return out.take();
}

std::vector<ObjectEvent> decode_events(std::string_view stored) {
  std::vector<ObjectEvent> events;
  for (layout::BinaryReader in(stored); !in.at_end();) {
    events.push_back({read_enum(in, ObjectEvent::Kind::moved), layout::BucketId{in.number()}, std::string(in.string()),
                      VersionId{in.number()}, layout::RowId{in.number()}, in.number(1) == 1});
  }
  return events;
}

std::string encode_row_changes(const std::vector<sql::RowChange>& changes) {
  layout::BinaryWriter out;
  out.number(kRecordFormat);
  for (const sql::RowChange& change : changes) {
    out.string(change.table);
    out.number(static_cast<uint64_t>(change.kind));
    out.number(change.columns);
    for (size_t column = 0; const sql::Value value : change.row) {
      if (!change.gives(column++)) continue;
      out.number(static_cast<uint64_t>(value.kind));
      if (value.kind == sql::Value::Kind::integer) {
        out.number(value.integer);
      } else if (value.kind != sql::Value::Kind::null) {
        out.string(value.string);
      }
    }
  }
  return out.take();
}

std::vector<sql::RowChange> decode_row_changes(std::string_view stored, std::pmr::memory_resource& arena) {
  layout::BinaryReader in(stored);
  const uint64_t format = in.number();
  if (format < kOldestRecordFormat || format > kRecordFormat)
    throw layout::UnsupportedError("the change record is of another format");
  std::vector<sql::RowChange> changes;
  while (!in.at_end()) {
    sql::RowChange& change = changes.emplace_back();
    change.table = in.string();
    change.kind = read_enum(in, sql::RowChange::Kind::deleted);
    change.columns = in.number();
    sql::OwnedValues row;
    while (row.size() < std::bit_width(change.columns)) {
      sql::Value value;
      if (change.gives(row.size())) value.kind = read_enum(in, sql::Value::Kind::bytes);
      if (value.kind == sql::Value::Kind::integer) {
        value.integer = static_cast<int64_t>(in.number());
      } else if (value.kind != sql::Value::Kind::null) {
        value.string = in.string();
      }
      row.push_back(value);
    }
    if (format == kOldestRecordFormat && change.table == "buckets" && change.kind == sql::RowChange::Kind::inserted) {
      for (int added = 0; added < kBucketColumnsAdded && row.size() < 64; ++added) {
        change.columns |= uint64_t{1} << row.size();
        row.push_back(sql::Value{sql::Value::Kind::integer});
      }
    }
    change.row = sql::copy_into(arena, row);
  }
  return changes;
}

}  // namespace crowfly::gateway
