// Each commit that changes a row appends one record. The newest is always kept, since the next is numbered from it.

#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A snapshot holds them too, so few are kept.
constexpr uint64_t kRecordBytesKept = 1 << 20;
constexpr uint64_t kRecordBytesPerTrim = 128 << 10;

const sql::Select<std::pair<uint64_t, uint64_t>()> kLastRecord{
    {kChanges}, "SELECT number, position FROM changes ORDER BY number DESC LIMIT 1"};
const sql::Command<void(ChangeRow)> kAppendRecord{{kChanges}, kChanges.insert.sql};
const sql::Command<void(uint64_t)> kTrimRecords{
    {kChanges},
    "DELETE FROM changes WHERE number < (SELECT number FROM changes WHERE position > $1 ORDER BY number LIMIT 1)"};

}  // namespace

void steps::add_event(sql::Transaction& db, const ObjectEvent& event) { db.add_event(encode_event(event)); }

void steps::prefetch_for_record(sql::Transaction& db) {
  db.prefetch(kLastRecord);
  db.prefetch_rows(kCluster);
}

void steps::record_changes(sql::Transaction& db) {
  add_to_feed(db, decode_events(db.events()));
  const std::vector<sql::RowChange> changes = db.changes();
  if (changes.empty()) return;
  const auto [last, start] = db.value(kLastRecord);
  ChangeRow record{last + 1, 0, db.events(), encode_row_changes(changes)};
  record.position = start + record.events.size() + record.changed_rows.size();
  db.run(kAppendRecord, record);
  if (start > kRecordBytesKept && record.position / kRecordBytesPerTrim != start / kRecordBytesPerTrim) {
    db.run(kTrimRecords, start - kRecordBytesKept);
  }
}

void steps::skip_change_numbers(sql::Transaction& db, uint64_t count) {
  const auto [last, position] = db.value(kLastRecord);
  db.run(kAppendRecord, {last + count, position + 1, {}, encode_row_changes({})});
  db.run(kTrimRecords, position);
}

}  // namespace crowfly::gateway
