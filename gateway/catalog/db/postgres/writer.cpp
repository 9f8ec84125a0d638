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

void PostgresWriter::attempt(sql::Postgres& connection, JobBatch batch) {
  std::optional<sql::Transaction> db;
  CommitTracker::View view;
  // The batch's first reads go with the request for the lock.
  for (const auto deadline = Clock::now() + kLockPatience;;) {
    try {
      const CommitTracker::Known known = tracker_.known();
      connection.begin_writing();
      database_.prefetch(db.emplace(connection, sql::Transaction::Mode::write), batch);
      connection.link().expect_prompt_answer();  // The wait for the lock ends within a second.
      view = tracker_.look(connection);
      tracker_.judge(connection, known, view);
      break;
    } catch (const sql::Busy&) {
      if (Clock::now() > deadline) throw;
    }
    connection.roll_back();
    if (sql::Transaction(connection).value(kOustSilentHolder) > 0) {
      spdlog::warn("ended the transaction of a gateway that has fallen silent");
    }
  }

  // Whoever has the lock knows that the transaction in doubt has ended. It may not have reached the standby, and a
  // commit after it makes sure of that.
  if (in_doubt_ && view.own_commits >= *in_doubt_) {
    return finish(connection, tracker_.sign(connection, view, /*changes_access=*/false));
  }
  in_doubt_.reset();

  database_.run_writes(*db, batch, [&](Job& job) {
    if (!tracker_.admits(view, job)) throw not_a_member();
    job.run(*db);
  });
  // Even if it changed nothing: a retry may have found a commit that the standby lacks, and this waits for that one
  // too.
  const auto changes_access = [](const auto& job) { return job->kind == Job::Kind::access; };
  try {
    view = tracker_.sign(connection, view, std::ranges::any_of(batch, changes_access));
    in_doubt_ = view.own_commits;
    finish(connection, view);
  } catch (const sql::Away&) {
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
