#pragma once

// What a change record holds, and its stored form (docs/reference/formats.md).

#include "gateway/catalog/db/value.h"
#include "gateway/catalog/records.h"

namespace crowfly::gateway {

struct ObjectEvent {
  // Stored by number.
  enum class Kind {
    created = 0,   // A version or a delete marker was added, and is current.
    replaced = 1,  // It is no longer current, because of the next `created`. If that has its version id, it is gone.
    deleted = 2,   // A version or a delete marker is gone, for any other reason.
    tagged = 3,
    locked = 4,  // Its retention or legal hold has changed.
    moved = 5,   // Repair has moved some of its bytes. Only `row` is set.
  };

  bool operator==(const ObjectEvent&) const = default;

  Kind kind{};
  layout::BucketId bucket{};
  std::string key;
  VersionId version{};
  layout::RowId row{};
  bool is_marker = false;
};

// The SQLite format whose columns, in the order of tables.h, new records have.
inline constexpr uint64_t kRecordFormat = 11;

// The decoders throw layout::FormatError. Encoded events may be put end to end.
std::string encode_event(const ObjectEvent& event);
std::vector<ObjectEvent> decode_events(std::string_view stored);

std::string encode_row_changes(const std::vector<sql::RowChange>& changes);
// The tables' names point into `stored`, and the rows into `arena`.
std::vector<sql::RowChange> decode_row_changes(std::string_view stored, std::pmr::memory_resource& arena);

}  // namespace crowfly::gateway
