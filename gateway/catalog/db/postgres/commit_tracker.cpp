#include "gateway/catalog/db/postgres/commit_tracker.h"

#include <spdlog/spdlog.h>

#include <random>

#include "gateway/catalog/db/postgres/migrations.h"

namespace crowfly::gateway {
namespace {

const sql::Select<CommitTracker::View(uint64_t)> kView{
    {kSharing, kGateways},
    "SELECT instance, format, terms, s.commits, access_era, has_lost_commits, g.commits, state, "
    "server != server_id(), is_taking_over, last_rollback FROM sharing s LEFT JOIN gateways g ON id = $1"};
const sql::Command<void()> kEndTakeover{
    {kSharing}, "UPDATE sharing SET server = server_id(), is_taking_over = 0, has_lost_commits = 0"};
const sql::Command<void(uint64_t, uint64_t)> kCountCommit{{kSharing},
                                                          "UPDATE sharing SET commits = $1, access_era = $2"};
const sql::Command<void(uint64_t, uint64_t)> kCountOwnCommit{
    {kGateways},
    "INSERT INTO gateways (id, commits) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET commits = $2, seen_at = "
    "now_ms()"};

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(source);
}

}  // namespace

CommitTracker::CommitTracker(Database& database) : database_(database), gateway_(random_id()) {}

bool CommitTracker::admits(const View& view, const Job& job) const {
  return terms_ == 0 || view.is_member || !job.needs_membership();
}

void CommitTracker::prefetch(sql::Postgres& db) const { sql::Transaction(db).prefetch(kView, gateway_); }

CommitTracker::View CommitTracker::look(sql::Postgres& db) const { return sql::Transaction(db).value(kView, gateway_); }

void CommitTracker::judge(sql::Postgres& db, const Known& known, const View& view) {
  uint64_t first = 0;
  if (!instance_.compare_exchange_strong(first, view.instance) && first != view.instance)
    database_.halt("its database now holds another catalog");
  if (view.format > postgres_format()) database_.halt("a later release has upgraded the catalog");
  if (terms_ != 0 && view.terms > terms_) {
    database_.halt("the catalog was restored, or started with another lease, root key, master key or file device");
  }
  if (!database_.can_take_over()) return note(view);
  if (view.has_lost_commits) throw NeedsTakeover();
  // A rollback that it has yet to see accounts for any of its own that are missing.
  const bool lacks_own = view.own_commits < known.own_commits && view.last_rollback == known.last_rollback;
  if (view.commits < known.commits || lacks_own) {
    spdlog::warn("the database has lost commits, so the catalog will be rolled forward from the journal");
    db.roll_back();
    db.run_script(fmt::format("UPDATE sharing SET has_lost_commits = 1 WHERE last_rollback = {}", view.last_rollback));
    throw NeedsTakeover();
  }
  if (view.is_new_server) throw NeedsTakeover();
  note(view);
}

CommitTracker::Known CommitTracker::known() const {
  const std::lock_guard lock(mutex_);
  return known_;
}

void CommitTracker::note(const View& view) {
  const std::lock_guard lock(mutex_);
  if (view.last_rollback > known_.last_rollback) {
    known_.last_rollback = view.last_rollback;
    known_.own_commits = view.own_commits;
    database_.note_replay();
    note_resync();
  }
  known_.commits = std::max(known_.commits, view.commits);
  access_version_ = std::max<uint64_t>(access_version_, view.access_version);
}

void CommitTracker::note_takeover(sql::Postgres& db) { sql::Transaction(db).run(kEndTakeover); }

CommitTracker::View CommitTracker::sign(sql::Postgres& db, View view, bool changes_access) const {
  ++view.commits;
  ++view.own_commits;
  view.access_version += changes_access ? 1 : 0;
  sql::Transaction(db).run(kCountCommit, view.commits, view.access_version);
  sql::Transaction(db).run(kCountOwnCommit, gateway_, view.own_commits);
  return view;
}

void CommitTracker::note_commit(const View& view) {
  note(view);
  const std::lock_guard lock(mutex_);
  if (view.last_rollback == known_.last_rollback) known_.own_commits = view.own_commits;
}

}  // namespace crowfly::gateway
