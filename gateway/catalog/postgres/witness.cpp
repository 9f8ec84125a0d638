#include "gateway/catalog/postgres/witness.h"

#include <spdlog/spdlog.h>

#include <random>

#include "gateway/catalog/postgres/migrations.h"

namespace crowfly::gateway {
namespace {

void raise(std::atomic<uint64_t>& highest, uint64_t seen) {
  for (uint64_t was = highest; was < seen && !highest.compare_exchange_weak(was, seen);) {
  }
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(source);
}

}  // namespace

Witness::Witness(Database& database) : database_(database), gateway_(random_id()) {}

bool Witness::admits(const View& view, const Job& job) const {
  return terms_ == 0 || view.is_member || job.kind == Job::Kind::membership;
}

Witness::View Witness::look(sql::Postgres& db) const {
  auto row = db.query(
      "SELECT instance, format, terms, s.commits, access_era, has_lost_commits, g.commits, state FROM sharing s "
      "LEFT JOIN gateways g ON id = ?",
      gateway_);
  if (!row.next()) return {};
  return {row.number(0), row.number(1),       row.number(2), row.number(3),
          row.number(4), row.number<bool>(5), row.number(6), row.number<bool>(7)};
}

void Witness::judge(sql::Postgres& db, const Known& known, const View& view) {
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

void Witness::halt(const std::string& reason) {
  database_.pause(Database::Pause::all, reason);
  throw Error(Code::service_unavailable, "This gateway is stopping, because " + reason + ".");
}

void Witness::note(const View& view) {
  raise(commits_, view.commits);
  raise(access_version_, view.access_version);
}

Witness::View Witness::sign(sql::Postgres& db, View view, bool changes_access) const {
  ++view.commits;
  ++view.own_commits;
  view.access_version += changes_access ? 1 : 0;
  db.run("UPDATE sharing SET commits = ?, access_era = ?", view.commits, view.access_version);
  db.run(
      "INSERT INTO gateways (id, commits) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET commits = ?2, seen_at = "
      "now_ms()",
      gateway_, view.own_commits);
  return view;
}

void Witness::note_commit(const View& view) {
  note(view);
  raise(own_commits_, view.own_commits);
}

}  // namespace crowfly::gateway
