// Each commit that changes a row appends one record. The newest is always kept, since the next is numbered from it.

#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

// A snapshot holds them too, so few are kept.
constexpr uint64_t kRecordBytesKept = 1 << 20;
constexpr uint64_t kRecordBytesPerTrim = 128 << 10;

const sql::Select<LastRecord()> kLastRecord{
    {kChanges}, "SELECT number, position, term, attempt, journalled_to FROM changes ORDER BY number DESC LIMIT 1"};
// It rises in the order in which gateways take the writers' lock, whether or not they commit.
const sql::Select<uint64_t()> kTransactionNumber{{}, sql::Sql("SELECT 0", "SELECT txid_current()")};
const sql::Select<ChangeRow(uint64_t)> kRecordsAfter{{kChanges},
                                                     kChanges.select() + " WHERE number > $1 ORDER BY number"};
const sql::Select<std::pair<uint64_t, RecordId>(uint64_t)> kFirstRecordFrom{
    {kChanges}, "SELECT number, term, attempt FROM changes WHERE number >= $1 ORDER BY number LIMIT 1"};
const sql::Command<void(ChangeRow)> kAppendRecord{{kChanges}, kChanges.insert.sql};
const sql::Command<void(uint64_t, uint64_t)> kTrimRecords{
    {kChanges},
    "DELETE FROM changes WHERE number <= $2 AND "
    "number < (SELECT number FROM changes WHERE position > $1 ORDER BY number LIMIT 1)"};

}  // namespace

void steps::add_event(sql::Transaction& db, const ObjectEvent& event) { db.add_event(encode_event(event)); }

LastRecord steps::last_record(sql::Transaction& db) { return db.value(kLastRecord); }

void steps::prefetch_for_record(sql::Transaction& db) {
  db.prefetch(kLastRecord);
  db.prefetch(kTransactionNumber);
  db.prefetch_rows(kCluster);
}

LastRecord steps::store_record(sql::Transaction& db, const LastRecord& last, const JournalRecord& record,
                               uint64_t journalled_to) {
  const uint64_t end = last.position + record.events.size() + record.changed_rows.size();
  db.run(kAppendRecord,
         {record.number, end, record.events, record.changed_rows, record.id, record.parent, journalled_to});
  if (last.position > kRecordBytesKept && end / kRecordBytesPerTrim != last.position / kRecordBytesPerTrim) {
    db.run(kTrimRecords, last.position - kRecordBytesKept, journalled_to);
  }
  return {record.number, end, record.id, journalled_to};
}

Recorded steps::record_changes(sql::Transaction& db, Journalling journalling, uint64_t last_attempt) {
  add_to_feed(db, decode_events(db.events()));
  const LastRecord last = last_record(db);
  // It leaves a gap in the journal.
  if (last.id.term != 0 && journalling == Journalling::never && !db.changes().empty()) require_snapshot(db);
  const std::vector<sql::RowChange> changes = db.changes();
  if (last.id.term == 0) journalling = Journalling::never;
  const bool has_backlog = journalling == Journalling::before_commit && last.journalled_to < last.number;
  if (changes.empty() && !has_backlog) return {};
  const uint64_t attempt = db.is_shared() ? db.value(kTransactionNumber) : 0;
  const JournalRecord record{last.number + 1,
                             {last.id.term, std::max({attempt, last_attempt + 1, last.id.attempt + 1})},
                             last.id,
                             db.events(),
                             encode_row_changes(changes)};
  Recorded recorded{record.number, record.id};
  if (has_backlog) {
    for (const ChangeRow& row : db.rows(kRecordsAfter, last.journalled_to)) {
      recorded.frame += encode_journal_record({row.number, row.id, row.parent, row.events, row.changed_rows});
    }
  }
  if (journalling == Journalling::before_commit) recorded.frame += encode_journal_record(record);
  store_record(db, last, record, journalling == Journalling::later ? last.journalled_to : record.number);
  return recorded;
}

void steps::record_takeover(sql::Transaction& db, uint64_t term, Journalling journalling) {
  const LastRecord last = last_record(db);
  const RecordId id{term, term == last.id.term ? last.id.attempt + 1 : 0};
  const JournalRecord record{last.number + 1, id, last.id, {}, encode_row_changes(db.changes())};
  store_record(db, last, record, journalling == Journalling::later ? last.journalled_to : record.number);
}

uint64_t steps::current_term(sql::Transaction& db) { return last_record(db).id.term; }

std::optional<bool> steps::has_record(sql::Transaction& db, const Recorded& recorded) {
  const auto found = db.first(kFirstRecordFrom, recorded.number);
  if (found && found->first > recorded.number) return std::nullopt;
  return found && found->second == recorded.id;
}

void steps::skip_change_numbers(sql::Transaction& db, uint64_t count) {
  const LastRecord last = last_record(db);
  const uint64_t number = last.number + count;
  db.run(kAppendRecord, {number, last.position + 1, {}, encode_row_changes({}), last.id, last.id, number});
  db.run(kTrimRecords, last.position, number);
}

}  // namespace crowfly::gateway
