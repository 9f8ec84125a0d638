// The gateways that share a catalog. To expel one is always safe: its arenas go to quarantine, and it can neither read
// nor write until it has joined again. So the database's clock may say when.

#include <algorithm>

#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/db/postgres/commit_tracker.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using std::chrono::milliseconds;

enum class State { gone = 0, starting = 1, serving = 2 };  // Stored by number.

// A gateway whose record went while it was only paused would take that for lost commits.
constexpr milliseconds kRecordsKept = std::chrono::days(365);

struct Sharing {
  uint64_t terms = 0;
  milliseconds lease{};
  sql::Blob keys;
  bool has_files = false;
  uint64_t epoch = 0;
};
const sql::Select<Sharing()> kSharingRow{{kSharing}, "SELECT terms, lease_ms, keys, has_files, epoch FROM sharing"};
const sql::Command<void(Sharing)> kSetSharing{
    {kSharing}, "UPDATE sharing SET terms = $1, lease_ms = $2, keys = $3, has_files = $4, epoch = $5"};
const sql::Command<void()> kAnnounceTakeover{{kSharing}, "UPDATE sharing SET is_taking_over = 1"};
// Far enough to pass any that were lost.
const sql::Command<void(uint64_t)> kNoteRollback{
    {kSharing},
    "UPDATE sharing SET last_rollback = $1, commits = commits + 1000000000, access_era = access_era + 1000000000"};
const sql::Select<ReservationId()> kUnownedArenas{
    {kReservations, kArenaOwners},
    "SELECT id FROM reservations WHERE quarantined = 0 AND ended_at IS NULL AND bucket IS NULL AND "
    "id NOT IN (SELECT id FROM arenas)"};
const sql::Command<bool(uint64_t)> kTakeLabels{
    {kSharing, kGateways},
    "UPDATE sharing SET labeller = $1 WHERE labeller IN (0, $1) AND "
    "EXISTS (SELECT 1 FROM gateways WHERE id = $1 AND state > 0) RETURNING 1"};
const sql::Command<void(uint64_t)> kFreeLabels{{kSharing}, "UPDATE sharing SET labeller = 0 WHERE labeller = $1"};

struct Member {
  uint64_t id = 0;
  std::string name;
  std::string release;
  State state{};
  milliseconds silence{};
  WallTime seen_at;
  WallTime joined_at;
  size_t lost_devices = 0;
};
// Of those that serve, the first leads.
const sql::Select<Member()> kMembers{
    {kGateways},
    "SELECT id, name, release, state, max(0, now_ms() - seen_at), seen_at, joined_at, lost_devices FROM gateways "
    "WHERE state > 0 ORDER BY lost_devices, joined_at, id"};
const sql::Command<void(uint64_t, State, std::string, std::string)> kJoin{
    {kGateways},
    "INSERT INTO gateways (id, commits, state, joined_at, name, release) VALUES ($1, 0, $2, now_ms(), $3, $4) "
    "ON CONFLICT (id) DO UPDATE SET state = $2, joined_at = now_ms(), name = $3, release = $4"};
const sql::Command<void(uint64_t, State)> kSetState{
    {kGateways}, "UPDATE gateways SET state = $2, joined_at = now_ms() WHERE id = $1"};
const sql::Command<void(uint64_t, std::optional<size_t>)> kBeat{
    {kGateways}, "UPDATE gateways SET seen_at = now_ms(), lost_devices = coalesce($2, lost_devices) WHERE id = $1"};
const sql::Command<void(milliseconds)> kForgetGateways{
    {kGateways}, "DELETE FROM gateways WHERE state = 0 AND seen_at < now_ms() - $1"};

const sql::Select<ReservationId(uint64_t)> kArenasOf{{kArenaOwners}, "SELECT id FROM arenas WHERE gateway = $1"};
const sql::Select<bool(ReservationId)> kHasOwner{{kArenaOwners}, "SELECT 1 FROM arenas WHERE id = $1"};
const sql::Command<void(ReservationId, uint64_t)> kRecordOwner{{kArenaOwners},
                                                               "INSERT INTO arenas (id, gateway) VALUES ($1, $2)"};
const sql::Command<void(ReservationId)> kForgetOwner{{kArenaOwners}, "DELETE FROM arenas WHERE id = $1"};

// Arenas on files have no controller. They are ended by the next start, which has the files' locks.
void fence(sql::Transaction& db, const ReservationId& arena) {
  const auto row = db.get(kReservations, arena);
  if (!row || row->ended_at || steps::abandon_log(db, arena)) return;
  const auto devices = steps::devices_with_controllers(db, arena);
  if (!devices.empty()) steps::end_reservation(db, arena, devices);
}

void expel(sql::Transaction& db, uint64_t gateway) {
  for (const ReservationId& arena : db.all(kArenasOf, gateway)) {
    fence(db, arena);
    db.run(kForgetOwner, arena);
  }
  db.run(kSetState, gateway, State::gone);
  db.run(kFreeLabels, gateway);
}

milliseconds agreed_silence(sql::Transaction& db) { return std::max(kLeastSilence, db.value(kSharingRow).lease); }

// Empty if they are the same.
std::string difference(const Sharing& agreed, const Terms& terms) {
  if (terms.has_files || agreed.has_files) {
    return "the embedded device and file:// targets can have only one gateway; give each gateway the same NVMe-oF "
           "targets";
  }
  if (agreed.keys != terms.keys) {
    return "it has another root key; give each gateway the same CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY";
  }
  return agreed.lease == terms.lease ? "" : fmt::format("theirs is --lease {}ms", agreed.lease.count());
}

std::optional<Member> member_with(const std::vector<Member>& members, uint64_t id) {
  const auto found = std::ranges::find(members, id, &Member::id);
  return found == members.end() ? std::nullopt : std::optional(*found);
}

Crew crew_of(std::vector<Member> members, uint64_t own) {
  std::erase_if(members, [](const Member& one) { return one.state != State::serving; });
  const size_t fewest_lost = members.empty() ? 0 : members.front().lost_devices;
  std::erase_if(members, [=](const Member& one) { return one.lost_devices > fewest_lost; });
  const auto found = std::ranges::find(members, own, &Member::id);
  if (found == members.end()) return {};
  return {static_cast<uint32_t>(members.size()), static_cast<uint32_t>(found - members.begin())};
}

Error expelled_while_starting() {
  return {Code::service_unavailable, "this gateway was expelled while it started; start it again"};
}

// It expels nobody: after an outage of the database, all would seem dead to a gateway that has only just come.
void require_no_others(sql::Transaction& db, uint64_t gateway, const std::string& refusal) {
  const std::vector<Member> members = db.all(kMembers);
  const auto own = member_with(members, gateway);
  if (!own) throw expelled_while_starting();
  bool has_others = false;
  for (const Member& other : members) {
    if (other.state != State::serving || other.id == gateway) continue;
    if (other.seen_at > own->joined_at) throw Error(Code::invalid_request, refusal);
    has_others = true;
  }
  if (has_others) throw OthersSilent();
}

}  // namespace

void steps::record_arena_owner(sql::Transaction& db, const ReservationId& arena, uint64_t gateway) {
  if (db.is_shared()) db.run(kRecordOwner, arena, gateway);
}

void steps::forget_arena_owner(sql::Transaction& db, const ReservationId& arena) {
  if (db.is_shared()) db.run(kForgetOwner, arena);
}

bool steps::has_owner(sql::Transaction& db, const ReservationId& arena) {
  return db.is_shared() && db.value(kHasOwner, arena);
}

std::vector<GatewayStatus> steps::gateways(sql::Transaction& db, uint64_t own) {
  std::vector<GatewayStatus> all;
  bool has_leader = false;
  for (const Member& one : db.rows(kMembers)) {
    const bool leads = one.state == State::serving && !std::exchange(has_leader, true);
    all.push_back({one.name, one.release, one.silence, leads, one.id == own});
  }
  return all;
}

uint64_t steps::live_gateways(sql::Transaction& db) {
  const milliseconds most = agreed_silence(db);
  return std::ranges::count_if(db.all(kMembers), [most](const Member& one) { return one.silence <= most; });
}

void steps::void_terms(sql::Transaction& db, uint64_t gateway, const std::string& refusal) {
  require_no_others(db, gateway, refusal);
  Sharing sharing = db.value(kSharingRow);
  ++sharing.terms;
  sharing.keys.clear();
  db.run(kSetSharing, sharing);
}

void steps::announce_takeover(sql::Transaction& db) { db.run(kAnnounceTakeover); }

void steps::expel_all(sql::Transaction& db, uint64_t term, bool for_good) {
  for (const Member& member : db.all(kMembers)) expel(db, member.id);
  // The journal does not say whose they are.
  for (const ReservationId& arena : db.all(kUnownedArenas)) fence(db, arena);
  db.run(kNoteRollback, term);
  if (!for_good) return;
  Sharing sharing = db.value(kSharingRow);
  sharing.terms += 1'000;  // Far enough to pass any that were lost.
  sharing.keys.clear();
  db.run(kSetSharing, sharing);
}

uint64_t ClusterCatalog::resync_count() const {
  return database_.tracker() == nullptr ? 0 : database_.tracker()->resync_count();
}

Future<Standing> ClusterCatalog::join(std::string name, std::string release) {
  if (database_.tracker() == nullptr) return ready(Standing{.crew = {1}});
  return database_.write_ahead(
      [gateway = database_.gateway(), name = std::move(name), release = std::move(release)](sql::Transaction& db) {
        for (const Member& member : db.all(kMembers)) {
          if (member.name == name) expel(db, member.id);
        }
        db.run(kForgetGateways, kRecordsKept);
        db.run(kJoin, gateway, State::starting, name, release);
        return Standing();
      });
}

Task<std::optional<uint64_t>> ClusterCatalog::agree(Terms terms) {
  if (database_.tracker() == nullptr) co_return std::nullopt;
  auto agreed = database_.write_ahead([gateway = database_.gateway(), terms = std::move(terms)](sql::Transaction& db) {
    if (!member_with(db.all(kMembers), gateway)) throw expelled_while_starting();
    Sharing sharing = db.value(kSharingRow);
    if (const std::string differs = difference(sharing, terms); !differs.empty()) {
      require_no_others(db, gateway,
                        "this gateway cannot serve beside the others: " + differs + ". To change that, stop them all");
      sharing = {sharing.terms + 1, terms.lease, terms.keys, terms.has_files, db.at(kCluster).state.epoch + 1};
      db.run(kSetSharing, sharing);
    }
    db.run(kSetState, gateway, State::serving);
    return sharing;
  });
  const Sharing sharing = co_await agreed;
  database_.tracker()->bind(sharing.terms);
  co_return sharing.epoch;
}

Future<Standing> ClusterCatalog::beat(Heartbeat heartbeat, bool may_rejoin) {
  CommitTracker* tracker = database_.tracker();
  if (tracker == nullptr) return ready(Standing{.crew = {1}});
  const auto work = [tracker, heartbeat, may_rejoin](sql::Transaction& db) {
    const uint64_t gateway = tracker->gateway();
    db.prefetch(kSharingRow);
    const std::vector<Member> members = db.all(kMembers);
    const milliseconds most_silence = std::max(heartbeat.expels_after, agreed_silence(db));
    Standing standing{!member_with(members, gateway)};
    if (standing.was_expelled) {
      if (!may_rejoin) throw expelled_while_starting();
      tracker->note_resync();
      db.run(kSetState, gateway, State::serving);
    }
    db.run(kBeat, gateway, heartbeat.lost_devices);
    if (heartbeat.frees_labels) db.run(kFreeLabels, gateway);
    for (const Member& other : members) {
      if (heartbeat.expels_after.count() == 0 || other.id == gateway || other.silence <= most_silence) continue;
      expel(db, other.id);
      standing.expelled.push_back(other.name);
    }
    standing.crew = crew_of(db.all(kMembers), gateway);
    return standing;
  };
  return database_.write_ahead(work, Job::Kind::membership);
}

Future<bool> ClusterCatalog::take_labels() {
  if (database_.tracker() == nullptr) return ready(true);
  return database_.write_ahead(
      [gateway = database_.gateway()](sql::Transaction& db) { return db.value(kTakeLabels, gateway); });
}

Future<> ClusterCatalog::leave() {
  if (database_.tracker() == nullptr) return ready();
  return database_.write_ahead([gateway = database_.gateway()](sql::Transaction& db) { expel(db, gateway); },
                               Job::Kind::membership);
}

}  // namespace crowfly::gateway
