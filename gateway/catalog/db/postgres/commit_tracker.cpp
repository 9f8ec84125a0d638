#include "gateway/catalog/db/postgres/commit_tracker.h"

#include <spdlog/spdlog.h>

#include <random>

#include "gateway/catalog/db/postgres/migrations.h"

namespace crowfly::gateway {
namespace {

const sql::Select<CommitTracker::View(uint64_t)> kView{
    {kSharing, kGateways},
    "SELECT instance, format, terms, s.commits, access_era, has_lost_commits, g.commits, state FROM sharing s "
    "LEFT JOIN gateways g ON id = $1"};
const sql::Command<void(uint64_t, uint64_t)> kCountCommit{{kSharing},
                                                          "UPDATE sharing SET commits = $1, access_era = $2"};
const sql::Command<void(uint64_t, uint64_t)> kCountOwnCommit{
    {kGateways},
    "INSERT INTO gateways (id, commits) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET commits = $2, seen_at = "
    "now_ms()"};

void raise(std::atomic<uint64_t>& highest, uint64_t seen) {
  for (uint64_t was = highest; was < seen && !highest.compare_exchange_weak(was, seen);) {
  }
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(source);
}

}  // namespace

CommitTracker::CommitTracker(Database& database) : database_(database), gateway_(random_id()) {}

bool CommitTracker::admits(const View& view, const Job& job) const {
  return terms_ == 0 || view.is_member || job.kind == Job::Kind::membership;
}

void CommitTracker::prefetch(sql::Postgres& db) const { sql::Transaction(db).prefetch(kView, gateway_); }

CommitTracker::View CommitTracker::look(sql::Postgres& db) const { return sql::Transaction(db).value(kView, gateway_); }

void CommitTracker::judge(sql::Postgres& db, const Known& known, const View& view) {
  uint64_t first = 0;
  if (!instance_.compare_exchange_strong(first, view.instance) && first != view.instance)
    halt("its database now holds another catalog");
  if (view.format > postgres_format()) halt("a later release has upgraded the catalog");
  if (terms_ != 0 && view.terms > terms_) {
    halt("the catalog was restored, or started with another lease, root key, master key or file device");
  }
  if (terms_ != 0 && view.has_lost_commits) halt(kLostCommits);
  if (view.commits >= known.commits && view.own_commits >= known.own_commits) return note(view);

  database_.pause(Database::Pause::all, kLostCommits);
  try {
    db.roll_back();
    db.run_script("SET lock_timeout = 0; UPDATE sharing SET has_lost_commits = 1");
  } catch (const Error& error) {
    spdlog::error("cannot tell the other gateways that commits were lost; stop them: {}", error.what());
  }
  halt(kLostCommits);
}

void CommitTracker::halt(const std::string& reason) {
  database_.pause(Database::Pause::all, reason);
  throw Error(Code::service_unavailable, "This gateway is stopping, because " + reason + ".");
}

void CommitTracker::note(const View& view) {
  raise(commits_, view.commits);
  raise(access_version_, view.access_version);
}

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
  raise(own_commits_, view.own_commits);
}

}  // namespace crowfly::gateway
