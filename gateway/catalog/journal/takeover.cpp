// Rolling a catalog forward from the journal, and beginning a term.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <future>

#include "gateway/catalog/journal/journal_catalog.h"
#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostGaps = 256;

// Outside the change record, since the journal may go on from the same one.
const sql::Command<void(int)> kSetAwaitsLeases{{kCluster}, "UPDATE cluster SET awaits_leases = $1"};
const sql::Command<void(layout::ClusterId)> kSetClusterId{{kCluster}, "UPDATE cluster SET id = $1"};

Position position_of(sql::Transaction& db) {
  const LastRecord last = steps::last_record(db);
  const ClusterRow cluster = db.at(kCluster);
  Position position{steps::anchor(db), last.number, last.id, cluster.state.epoch};
  position.is_restored = cluster.awaits_leases >= kRestoredWithLoss;
  return position;
}

const sql::AnyTable& table_of(const sql::RowChange& change) {
  const auto found = std::ranges::find(kAllTables, change.table, &sql::TableName::name);
  const uint64_t key = found == kAllTables.end() ? 0 : (uint64_t{1} << (*found)->key_size) - 1;
  if (found == kAllTables.end() || change.row.size > (*found)->columns.size() || (change.columns & key) != key ||
      (change.kind == sql::RowChange::Kind::inserted && change.row.size < (*found)->columns.size())) {
    throw layout::FormatError("a record of the journal does not fit the catalog's tables");
  }
  return **found;
}

// In the order in which a transaction sends them.
void apply(sql::Connection& connection, const JournalRecord& record) {
  using Kind = sql::RowChange::Kind;
  std::pmr::monotonic_buffer_resource arena;
  const std::vector<sql::RowChange> changes = decode_row_changes(record.changed_rows, arena);
  for (const Kind kind : {Kind::deleted, Kind::updated, Kind::inserted}) {
    for (const sql::RowChange& change : changes) {
      if (change.kind != kind) continue;
      const sql::AnyTable& table = table_of(change);
      if (kind == Kind::updated) {
        connection.send(table.update(change.columns), change.given_values());
      } else {
        connection.send(kind == Kind::deleted ? table.erase : table.insert, change.row);
      }
    }
  }
}

uint64_t replay(sql::Connection& connection, const Handover& handover) {
  sql::Transaction db(connection, sql::Transaction::Mode::write);
  LastRecord last = steps::last_record(db);
  uint64_t count = 0;
  for (; const auto record = handover.next ? handover.next() : std::nullopt; ++count) {
    apply(connection, *record);
    // The last may be on too few devices, so it is appended again.
    last = steps::store_record(db, last, *record, record->number - 1);
    connection.keep_alive();
  }
  return count;
}

void adopt_anchor(sql::Transaction& db, const Anchor& newest) {
  if (newest.version <= db.at(kJournal).anchor_version) return;
  db.update(kJournal, [&](JournalRow& row) { row.anchor_version = newest.version; });
  for (const JournalLog& log : newest.logs) steps::adopt_log(db, log);
}

void extend_ancestry(sql::Transaction& db, const Position& position, const Handover& handover) {
  db.update(kJournal, [&](JournalRow& row) {
    Ancestry ancestry = decode_ancestry(row.ancestry);
    if (position.is_restored || handover.is_restored) ancestry.restored_in = handover.term;
    if (handover.loss) ancestry.gaps.clear();
    if (handover.gap) ancestry.gaps.push_back(*handover.gap);
    if (ancestry.gaps.size() > kMostGaps) ancestry.gaps.erase(ancestry.gaps.begin());
    row.ancestry = encode_ancestry(ancestry);
  });
}

Database::TakenOver take_over(sql::Connection& connection, Database::Doubts doubts,
                              const JournalCatalog::Reader& reader) {
  Position position;
  {
    sql::Transaction db(connection);
    position = position_of(db);
  }
  position.may_lack_commits = doubts.may_lack_commits;
  position.lacks_commits = doubts.lacks_commits;
  position.is_on_same_server = doubts.is_on_same_server;
  auto reading = std::async(std::launch::async, reader, position);
  while (reading.wait_for(400ms) != std::future_status::ready) connection.keep_alive();
  const Handover handover = reading.get();
  if (handover.is_restored && position.epoch + position.number == 0) {
    sql::Transaction(connection, sql::Transaction::Mode::write).run(kSetClusterId, handover.newest.cluster);
  }
  const uint64_t replayed = replay(connection, handover);
  if (replayed > 0) spdlog::warn("rolled the catalog forward by {} record(s) from the journal", replayed);

  sql::Transaction db(connection, sql::Transaction::Mode::write);
  if (handover.term == 0 && !handover.loss) {
    if (handover.is_restored) db.run(kSetAwaitsLeases, kRestoredWhole);
    return {};
  }
  const bool has_rolled_back = replayed > 0 || doubts.lacks_commits || handover.loss;
  if (has_rolled_back && db.is_shared()) steps::expel_all(db, handover.term, handover.loss.has_value());
  adopt_anchor(db, handover.newest);
  extend_ancestry(db, position, handover);
  db.update(kCluster, [&](ClusterRow& row) { row.state.epoch = std::max(row.state.epoch, handover.epoch); });
  if (handover.loss) steps::begin_restore(db, *handover.loss);
  // Nothing before this record leads to it, so the journal counts only from a later snapshot.
  const bool is_cut_off =
      handover.loss || (position.last.term == 0 && replayed == 0 && position.epoch + position.number > 0);
  if (is_cut_off && handover.term != 0) steps::require_snapshot(db);
  steps::record_takeover(db, handover.term, is_cut_off ? Journalling::never : Journalling::later);
  db.send_changes();
  return {handover.term, has_rolled_back};
}

}  // namespace

void JournalCatalog::set_reader(Reader reader) {
  database_.set_takeover(
      [&database = database_, reader = std::move(reader)](sql::Connection& connection, Database::Doubts doubts) {
        try {
          return gateway::take_over(connection, doubts, reader);
        } catch (const StaleCatalog& stale) {
          database.pause(Database::Pause::all, stale.what());
          throw Error(Code::service_unavailable, stale.what());
        } catch (const Error&) {
          throw;
        } catch (const std::runtime_error& error) {
          throw Error(Code::service_unavailable, error.what());
        }
      });
}

Task<> JournalCatalog::take_over() {
  // So that if this gateway dies after raising the fence, another finishes the work, and does not stop.
  if (database_.tracker() != nullptr) {
    auto announced = database_.write_ahead(steps::announce_takeover, Job::Kind::membership);
    co_await announced;
  }
  auto taken = database_.write_ahead([](sql::Transaction& /*db*/) {}, Job::Kind::takeover);
  co_await taken;
}

Future<Position> JournalCatalog::position() { return database_.read(position_of); }

void JournalCatalog::note_forked() { database_.halt(kForked); }

Future<> JournalCatalog::note_displaced(uint64_t term) {
  database_.note_displaced(term);
  return database_.write_ahead([](sql::Transaction& /*db*/) {}, Job::Kind::membership);
}

}  // namespace crowfly::gateway
