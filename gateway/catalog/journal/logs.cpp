// The blocks that the journal is written in.

#include <algorithm>

#include "gateway/catalog/journal/journal_catalog.h"
#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/steps.h"
#include "platform/random.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kMostExtentsPerLog = 16;

// The fewest extents that make up `blocks`, or as much as there is.
extents::Extents take_room(sql::Transaction& db, const ReservationId& id, layout::DeviceId device, uint64_t blocks) {
  extents::Extents taken;
  while (blocks > 0 && taken.size() < kMostExtentsPerLog) {
    const extents::Extents found = extents::find_free(db, device, blocks, blocks);
    if (found.empty()) break;
    extents::move(db, found, extents::kFree, extents::reserved(id));
    blocks -= taken.emplace_back(found.front()).blocks;
  }
  return taken;
}

void insert_log(sql::Transaction& db, const JournalLog& log) {
  db.insert(kReservations, {log.id});
  if (log.controller) db.insert(kControllers, {log.id, *log.controller});
  db.insert(kJournalLogs, {log.id, log.device, log.key, encode_log_extents(log.extents), 0, log.closed_at});
}

void drop_log(sql::Transaction& db, const ReservationId& id) {
  steps::end_reservation(db, id, steps::devices_with_controllers(db, id));
  db.erase(kJournalLogs, id);
  if (!db.at(kReservations, id).is_quarantined) db.erase(kReservations, id);
}

void close_log(sql::Transaction& db, const UsedLog& used) {
  auto row = db.get(kJournalLogs, used.id);
  if (!row || row->closed_at != 0) return;
  steps::forget_arena_owner(db, used.id);
  row->closed_at = steps::last_record(db).number + 1;
  row->used_blocks = used.used_blocks;
  if (!used.in_doubt) {
    db.erase_under(kControllers, used.id);
    if (used.used_blocks == 0) return drop_log(db, used.id);
    const JournalLog log{row->id, row->device, {}, decode_log_extents(row->device, row->extents)};
    extents::move(db, log.extents_of(used.used_blocks, UINT64_MAX), extents::reserved(log.id), extents::kFree);
    row->extents = encode_log_extents(log.extents_of(0, used.used_blocks));
  }
  db.put(kJournalLogs, *row);
}

}  // namespace

std::vector<JournalLog> steps::journal_logs(sql::Transaction& db) {
  std::vector<JournalLog> logs;
  for (const JournalLogRow& row : db.every(kJournalLogs)) {
    logs.push_back({row.id, row.device, row.key, decode_log_extents(row.device, row.extents), std::nullopt,
                    row.used_blocks, row.closed_at});
  }
  return logs;
}

bool steps::abandon_log(sql::Transaction& db, const ReservationId& id) {
  if (!db.get(kJournalLogs, id)) return false;
  close_log(db, {id, 0, /*in_doubt=*/true});
  return true;
}

// Its frames are all older than the takeover, and any that matter have been replayed. Only its fence is of use.
void steps::adopt_log(sql::Transaction& db, JournalLog log) {
  if (db.get(kReservations, log.id) || !db.get(kDevices, log.device)) return;
  extents::Extents free;
  for (const layout::Extent& extent : log.extents)
    std::ranges::copy(extents::free_within(db, extent), back_inserter(free));
  log.extents = std::move(free);
  extents::move(db, log.extents, extents::kFree, extents::reserved(log.id));
  log.closed_at = last_record(db).number + 1;
  insert_log(db, log);
}

void steps::drop_logs_closed_by(sql::Transaction& db, uint64_t record) {
  for (const JournalLogRow& row : db.every(kJournalLogs)) {
    if (row.closed_at != 0 && row.closed_at <= record) drop_log(db, row.id);
  }
}

void steps::require_snapshot(sql::Transaction& db) {
  const uint64_t record = last_record(db).number + 1;
  db.update(kJournal, [record](JournalRow& row) { row.base = record; });
}

Future<OpenedLogs> JournalCatalog::open_logs(LogRequest request) {
  return database_.write_ahead([gateway = database_.gateway(), request = std::move(request)](sql::Transaction& db) {
    steps::require_allocation_allowed(db);
    const Anchor anchor = steps::anchor(db);
    OpenedLogs opened;
    std::set<layout::DeviceId> chosen;
    // First those that add a JBOF, and then any.
    for (const bool must_add_jbof : {true, false}) {
      for (const auto& [device, controller] : request.devices) {
        const Strength before = anchor.strength_of(chosen);
        if (before.devices >= anchor.full.devices) break;
        std::set<layout::DeviceId> with = chosen;
        with.insert(device);
        const Strength after = anchor.strength_of(with);
        if (must_add_jbof ? after.jbofs == before.jbofs : after.devices == before.devices) continue;
        JournalLog log{new_blob_id(), device, platform::random_bytes(layout::kKeyBytes), {}, controller};
        log.extents = take_room(db, log.id, device, request.blocks);
        if (log.blocks() < request.least_blocks) {
          extents::move(db, log.extents, extents::reserved(log.id), extents::kFree);
          continue;
        }
        chosen = std::move(with);
        opened.logs.push_back(std::move(log));
      }
    }
    if (!anchor.are_enough(chosen, anchor.least)) throw Error(Code::insufficient_storage, "the devices have no room");
    for (const JournalLog& log : opened.logs) {
      insert_log(db, log);
      steps::record_arena_owner(db, log.id, gateway);
    }
    opened.anchor = steps::draft_anchor(db);
    return opened;
  });
}

Future<> JournalCatalog::close_logs(std::vector<UsedLog> logs) {
  return database_.write_ahead([logs = std::move(logs)](sql::Transaction& db) {
    for (const UsedLog& log : logs) close_log(db, log);
  });
}

Future<> JournalCatalog::require_snapshot() { return database_.write_ahead(steps::require_snapshot); }

void JournalCatalog::attach(Journal* journal) { database_.attach(journal); }

void JournalCatalog::release_held(const std::string& refusal) { database_.release_held(refusal); }

Future<> JournalCatalog::flush() {
  return database_.write([](sql::Transaction& /*db*/) {}, Job::Priority::snapshot);
}

}  // namespace crowfly::gateway
