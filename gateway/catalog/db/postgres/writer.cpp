#include "gateway/catalog/db/postgres/writer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kLockPatience = 8s;
constexpr auto kDoubtPatience = 10s;
constexpr int kMostTakeovers = 3;

// A gateway that was paused, or cut off, while it had the lock would hold up all the others.
const sql::Select<uint64_t()> kOustSilentHolder{
    {},
    "SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_stat_activity USING (pid) "
    "WHERE locktype = 'advisory' AND classid = 1129467735 AND granted AND datname = current_database() "
    "AND usename = current_user AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '2 s'"};

}  // namespace

Error not_a_member() {
  return {Code::service_unavailable, "This gateway was silent for a lease, and is rejoining the others; try again."};
}

void PostgresWriter::commit(JobBatch batch) {
  for (const auto deadline = Clock::now() + kDoubtPatience;; std::this_thread::sleep_for(100ms)) {
    try {
      return session_.use([&](sql::Postgres& connection) { attempt(connection, batch); });
    } catch (const Error& error) {
      if (!in_doubt_) throw;
      if (dynamic_cast<const sql::Unavailable*>(&error) != nullptr && Clock::now() <= deadline) continue;
      tracker_.note_resync();
      throw LostOutcome();
    }
  }
}

// What `ask` prefetches goes with the request for the lock.
CommitTracker::View PostgresWriter::lock(sql::Postgres& connection, const std::function<void()>& ask) {
  for (const auto deadline = Clock::now() + kLockPatience;;) {
    try {
      connection.begin_writing();
      ask();
      connection.link().expect_prompt_answer();  // The wait for the lock ends within a second.
      return tracker_.look(connection);
    } catch (const sql::Busy&) {
      if (Clock::now() > deadline) throw;
    }
    connection.roll_back();
    if (sql::Transaction(connection).value(kOustSilentHolder) > 0) {
      spdlog::warn("ended the transaction of a gateway that has fallen silent");
    }
  }
}

void PostgresWriter::take_over(sql::Postgres& connection, bool is_asked_for) {
  connection.roll_back();
  const CommitTracker::View view = lock(connection, [] {});
  // Another gateway may have done it meanwhile.
  if (!view.has_lost_commits && !view.is_new_server && !(is_asked_for && view.is_taking_over))
    return connection.roll_back();
  database_.take_over(connection, {.lacks_commits = view.has_lost_commits,
                                   .is_on_same_server = !view.is_new_server && !view.has_lost_commits});
  tracker_.note_takeover(connection);
  connection.commit();
}

CommitTracker::View PostgresWriter::begin(sql::Postgres& connection, JobBatch batch,
                                          std::optional<sql::Transaction>& db) {
  const auto asks_for_takeover = [](const auto& job) { return job->kind == Job::Kind::takeover; };
  if (!has_taken_over_ && std::ranges::any_of(batch, asks_for_takeover)) take_over(connection, /*is_asked_for=*/true);
  has_taken_over_ = true;
  for (int takeovers = 0;; ++takeovers) {
    CommitTracker::Known known;
    const CommitTracker::View view = lock(connection, [&] {
      known = tracker_.known();
      database_.prefetch(db.emplace(connection, sql::Transaction::Mode::write), batch);
    });
    bool is_asked_for = false;
    try {
      tracker_.judge(connection, known, view);
      if (!database_.is_displaced(*db)) return view;
      if (!view.is_taking_over) database_.halt_as_displaced();
      is_asked_for = true;
    } catch (const NeedsTakeover&) {
      if (takeovers >= kMostTakeovers) throw;
    }
    take_over(connection, is_asked_for);
  }
}

// Whoever has the lock knows that the transaction in doubt has ended.
bool PostgresWriter::was_committed(sql::Transaction& db, const CommitTracker::View& view) const {
  if (view.last_rollback == in_doubt_->last_rollback) return view.own_commits >= in_doubt_->own_commits;
  // The journal may have given back its record, but not the count.
  if (in_doubt_->recorded.number == 0) return false;
  const std::optional<bool> has_record = database_.recorder().has_record(db, in_doubt_->recorded);
  if (!has_record) throw LostOutcome();
  return *has_record;
}

void PostgresWriter::attempt(sql::Postgres& connection, JobBatch batch) {
  std::optional<sql::Transaction> db;
  CommitTracker::View view = begin(connection, batch, db);
  // It may not have reached the standby, and a commit after it makes sure of that.
  if (in_doubt_ && was_committed(*db, view)) {
    return finish(connection, tracker_.sign(connection, view, /*changes_access=*/false));
  }
  in_doubt_.reset();

  // An expelled gateway's logs have been closed.
  const Recorded recorded = database_.run_writes(*db, batch, /*may_append=*/view.is_member, [&](Job& job) {
    if (!tracker_.admits(view, job)) throw not_a_member();
    job.run(*db);
  });
  // Even if it changed nothing: a retry may have found a commit that the standby lacks, and this waits for that one
  // too.
  const auto changes_access = [](const auto& job) { return job->kind == Job::Kind::access; };
  try {
    view = tracker_.sign(connection, view, std::ranges::any_of(batch, changes_access));
    // A record that the database would refuse must not reach the journal.
    if (!recorded.frame.empty()) connection.wait();
    in_doubt_ = {view.own_commits, view.last_rollback, {recorded.number, recorded.id}};
    database_.append(connection, batch, recorded);
    finish(connection, view);
  } catch (const sql::Away&) {
    throw;
  } catch (const AppendFailed&) {
    in_doubt_.reset();
    throw;
  } catch (const Error& error) {
    // The changes go with the commit, which the server skips after a statement that fails.
    if (!connection.link().in_transaction()) throw;
    in_doubt_.reset();
    if (error.code() == Code::service_unavailable) throw;
    throw Database::Aborted{std::current_exception()};
  }
}

void PostgresWriter::finish(sql::Postgres& connection, const CommitTracker::View& signed_view) {
  connection.link().take_warning();
  connection.commit();
  // That is how the server says that it gave up waiting for the standby.
  if (connection.link().take_warning()) throw sql::Away("a commit may not have reached the standby");
  tracker_.note_commit(signed_view);
}

}  // namespace crowfly::gateway
