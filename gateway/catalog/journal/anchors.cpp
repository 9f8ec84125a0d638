// What the anchors should say, and what follows once they do.

#include <algorithm>

#include "gateway/catalog/journal/journal_catalog.h"
#include "gateway/catalog/journal/stored_forms.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr uint64_t kUsualJournalBlocks = (64 << 20) / kBlockBytes;
constexpr uint64_t kMostJournalBlocks = (uint64_t{4} << 30) / kBlockBytes;
constexpr uint64_t kJournalsPerDevice = 64;
constexpr uint64_t kLogsPerJournal = 4;
constexpr uint64_t kScarceLogBlocks = 16;
constexpr size_t kMostClosedLogs = 64;  // So many make a long anchor.
constexpr uint64_t kSmallSnapshotBlocks = (1 << 20) / kBlockBytes;

// Changes go on with a JBOF down, or a drive if there is one JBOF, and whenever the cluster's objects can be written.
Strength least_strength(const Anchor& anchor, const layout::Scheme& scheme) {
  Strength least{std::min(anchor.full.devices, scheme.parity + 1), std::min(anchor.full.jbofs, scheme.jbofs + 1)};
  std::map<std::string_view, uint32_t> jbofs;
  uint32_t devices = 0;
  uint32_t largest = 0;
  for (const Anchor::Device& device : anchor.devices) {
    if (!device.takes_logs) continue;
    ++devices;
    largest = std::max(largest, ++jbofs[device.jbof]);
  }
  if (devices < 2) return {};
  least.devices = std::min(least.devices, devices - (jbofs.size() > 1 ? largest : 1));
  least.jbofs = std::clamp<uint32_t>(jbofs.size() - 1, 1, least.jbofs);
  return least;
}

uint64_t snapshot_blocks(const Anchor& anchor) {
  return anchor.snapshots.empty() ? 0 : layout::divide_up(anchor.snapshots.back().segments.back().end(), kBlockBytes);
}

// In blocks of one copy. Replaying is slower than loading a snapshot. This keeps the two alike, and snapshots to twice
// the journal's writes.
uint64_t journal_limit(sql::Transaction& db, const Anchor& anchor) {
  uint64_t usual = kUsualJournalBlocks;
  for (const DeviceRecord& device : steps::devices(db)) {
    if (device.pool == kDefaultPool && !device.is_draining) usual = std::min(usual, device.blocks / kJournalsPerDevice);
  }
  return std::clamp(snapshot_blocks(anchor) / 2, usual, kMostJournalBlocks);
}

// Room for the logs to reach their limit twice over, and for a snapshot that has grown by as much.
uint64_t reserve_blocks(sql::Transaction& db, const Anchor& anchor) {
  if (anchor.term == 0) return 0;
  const uint64_t devices = std::ranges::count(anchor.devices, true, &Anchor::Device::takes_logs);
  const uint64_t snapshot = std::max(snapshot_blocks(anchor), kSmallSnapshotBlocks);
  return 3 * journal_limit(db, anchor) + snapshot * anchor.full.devices / std::max<uint64_t>(1, devices);
}

bool is_scarce(sql::Transaction& db, const Anchor& anchor) {
  if (!steps::is_journal_full(db, anchor)) return false;
  const uint64_t wanted = reserve_blocks(db, anchor) - 3 * journal_limit(db, anchor) / 2;
  std::set<layout::DeviceId> roomy;
  for (const DeviceRow& row : db.every(kDevices)) {
    if (row.free_blocks >= wanted) roomy.insert(row.device.id);
  }
  return !anchor.are_enough(roomy, anchor.full);
}

std::set<layout::DeviceId> devices_behind(sql::Transaction& db) {
  const std::vector<DeviceRecord> devices = steps::devices(db);
  uint64_t latest = 0;
  for (const DeviceRecord& device : devices) latest = std::max(latest, device.labelled_epoch);
  std::set<layout::DeviceId> behind;
  for (const DeviceRecord& device : devices) {
    if (device.labelled_epoch < latest) behind.insert(device.id);
  }
  return behind;
}

}  // namespace

bool steps::is_journal_full(sql::Transaction& db, const Anchor& anchor) {
  uint64_t blocks = 0;
  size_t logs = 0;
  for (const Anchor::ClosedSet& set : anchor.closed_sets()) {
    blocks += set.blocks;
    logs += set.devices.size();
  }
  return logs >= kMostClosedLogs || blocks >= journal_limit(db, anchor);
}

Anchor steps::anchor(sql::Transaction& db) {
  const ClusterRow cluster = db.at(kCluster);
  const JournalRow journal = db.at(kJournal);
  const LastRecord last = last_record(db);
  Anchor anchor{cluster.state.id, last.id.term, journal.anchor_version, journal.sealed_keys, last.journalled_to};
  for (DeviceRecord& device : devices(db)) {
    anchor.devices.push_back({device.id, std::move(device.jbof), std::move(device.paths),
                              device.pool == kDefaultPool && !device.is_draining});
  }
  if (std::ranges::any_of(anchor.devices, &Anchor::Device::takes_logs)) {
    const layout::Scheme strongest = strongest_scheme(db, {});
    anchor.full = {strongest.parity + 1, strongest.jbofs + 1};
    anchor.least = least_strength(anchor, cluster.scheme);
  }
  for (const SnapshotRow& row : db.every(kSnapshots)) anchor.snapshots.push_back(stored_snapshot(db, row));
  anchor.logs = journal_logs(db);
  anchor.ancestry = decode_ancestry(journal.ancestry);
  return anchor;
}

Anchor steps::draft_anchor(sql::Transaction& db) {
  db.update(kJournal, [](JournalRow& row) { ++row.anchor_version; });
  Anchor draft = anchor(db);
  for (const JournalLog& log : draft.logs) db.prefetch_rows(kControllers, log.id);
  for (JournalLog& log : draft.logs) {
    for (ControllerRow& row : db.under(kControllers, log.id)) log.controller = std::move(row.controller);
  }
  return draft;
}

Future<JournalSurvey> JournalCatalog::survey() {
  return database_.read([](sql::Transaction& db) {
    db.prefetch_rows(kJournal);
    db.prefetch_rows(kSnapshots);
    db.prefetch_rows(kJournalLogs);
    JournalSurvey survey{.may_allocate = steps::cluster(db).may_allocate()};
    survey.anchor = steps::anchor(db);
    survey.behind = devices_behind(db);
    survey.is_anchored = db.at(kJournal).anchor_digest == digest_of(survey.anchor);
    survey.is_scarce = survey.anchor.term != 0 && is_scarce(db, survey.anchor);
    survey.most_log_blocks = survey.is_scarce ? kScarceLogBlocks : journal_limit(db, survey.anchor) / kLogsPerJournal;
    return survey;
  });
}

Future<Anchor> JournalCatalog::draft_anchor() { return database_.write_ahead(steps::draft_anchor); }

Future<> JournalCatalog::note_anchored(Anchor anchor) {
  return database_.write_ahead([anchor = std::move(anchor)](sql::Transaction& db) {
    const uint64_t reserve = reserve_blocks(db, anchor);
    db.update(kJournal, [&](JournalRow& row) {
      if (row.anchor_version != anchor.version) return;
      row.anchor_digest = digest_of(anchor);
      row.reserve_blocks = reserve;
    });
    for (const StoredSnapshot& snapshot : anchor.snapshots) {
      db.update(kSnapshots, snapshot.number, [&](SnapshotRow& row) {
        row.anchored_generation = std::max(row.anchored_generation, snapshot.blob.generation);
      });
    }
    if (!anchor.snapshots.empty()) steps::settle_snapshot(db, anchor.snapshots.back().number);
  });
}

}  // namespace crowfly::gateway
