#include "gateway/catalog/postgres/writer.h"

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
void oust_silent_holder(sql::Postgres& db) {
  db.roll_back();
  const uint64_t ousted = db.number(
      "SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_stat_activity USING (pid) "
      "WHERE locktype = 'advisory' AND classid = 1129467735 AND granted AND datname = current_database() "
      "AND usename = current_user AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '2 "
      "s'");
  if (ousted > 0) spdlog::warn("ended the transaction of a gateway that has fallen silent");
}

// Comes before each job. The first of a run of routine ones rehearses for them all.
void turn_to(sql::Postgres& db, Jobs::const_iterator job, Jobs::const_iterator end) {
  if ((*job)->kind != Job::Kind::routine) return db.end_routine();
  if (db.memo().is_on()) return;
  db.memo().turn(true);
  db.rehearse([&] {
    for (; job != end && (*job)->kind == Job::Kind::routine; ++job) (*job)->rehearse(db);
  });
}

}  // namespace

Error not_a_member() {
  return {Code::service_unavailable, "This gateway was silent for a lease, and is rejoining the others; try again."};
}

void PostgresWriter::commit(const Jobs& batch) {
  in_doubt_.reset();
  for (const auto deadline = Clock::now() + kDoubtPatience;; std::this_thread::sleep_for(100ms)) {
    try {
      return session_.use([&](sql::Postgres& db) { attempt(db, batch); });
    } catch (const Error& error) {
      if (!in_doubt_) throw;
      const bool may_pass =
          dynamic_cast<const sql::Away*>(&error) != nullptr || dynamic_cast<const sql::Busy*>(&error) != nullptr;
      if (!may_pass || Clock::now() > deadline) throw LostOutcome();
    }
  }
}

void PostgresWriter::attempt(sql::Postgres& db, const Jobs& batch) {
  Witness::View view = lock(db, batch, /*may_presume=*/true);
  // Whoever has the lock knows that the transaction in doubt has ended. It may not have reached the standby, and a
  // commit after it makes sure of that.
  if (in_doubt_ && view.own_commits >= *in_doubt_) {
    db.end_routine();
    return finish(db, witness_.sign(db, view, /*changes_access=*/false));
  }
  in_doubt_.reset();

  if (!run_in_haste(db, batch, view)) {
    db.roll_back();
    view = lock(db, batch, /*may_presume=*/false);
    run_with_care(db, batch, view);
  }

  // Even if it changed nothing: a retry may have found a commit that the standby lacks, and this waits for that one
  // too.
  const bool changes_access =
      std::ranges::any_of(batch, [](const auto& job) { return job->kind == Job::Kind::access; });
  view = witness_.sign(db, view, changes_access);
  in_doubt_ = view.own_commits;
  finish(db, view);
}

Witness::View PostgresWriter::lock(sql::Postgres& db, const Jobs& batch, bool may_presume) {
  for (const auto deadline = Clock::now() + kLockPatience;; oust_silent_holder(db)) {
    try {
      const Witness::Known known = witness_.known();
      db.begin_writing(may_presume);
      turn_to(db, batch.begin(), batch.end());
      db.link().expect_prompt_answer();  // The wait for the lock ends within a second.
      const Witness::View view = witness_.look(db);
      witness_.judge(db, known, view);
      return view;
    } catch (const sql::Busy&) {
      if (Clock::now() > deadline) throw;
    }
  }
}

void PostgresWriter::run_one(sql::Postgres& db, Job& job, const Witness::View& view) const {
  if (!witness_.admits(view, job)) throw not_a_member();
  job.run(db);
}

// With no savepoints, and no wait for a statement whose answer is not needed. False if that turned out to matter.
bool PostgresWriter::run_in_haste(sql::Postgres& db, const Jobs& batch, const Witness::View& view) try {
  for (auto next = batch.begin(); next != batch.end(); ++next) {
    const auto& job = *next;
    turn_to(db, next, batch.end());
    sql::Memo::Counts counts = db.memo().counts();
    const uint64_t writes = db.writes();
    try {
      run_one(db, *job, view);
    } catch (const sql::Away&) {
      throw;
    } catch (...) {
      if (db.writes() != writes || db.is_spoilt()) return false;
      job->fail(std::current_exception());
      db.memo().rewind(std::move(counts));
    }
  }
  db.end_routine();
  db.wait();
  return !db.is_spoilt();
} catch (const sql::Away&) {
  throw;
} catch (const Error&) {
  return false;
}

void PostgresWriter::run_with_care(sql::Postgres& db, const Jobs& batch, const Witness::View& view) {
  for (const auto& job : batch) {
    db.memo().turn(job->kind == Job::Kind::routine);
    sql::Memo::Counts counts = db.memo().counts();
    db.run("SAVEPOINT job");
    db.wait();
    try {
      run_one(db, *job, view);
      db.wait();
    } catch (const sql::Away&) {
      throw;
    } catch (...) {
      job->fail(std::current_exception());
      db.roll_back_to_savepoint();
      db.memo().rewind(std::move(counts));
    }
    db.run("RELEASE job");
  }
  db.memo().turn(false);
  db.wait();
}

void PostgresWriter::finish(sql::Postgres& db, const Witness::View& signed_view) {
  db.link().take_warning();
  db.run("COMMIT");
  db.wait();
  // That is how the server says that it gave up waiting for the standby.
  if (db.link().take_warning()) throw sql::Away("a commit may not have reached the standby");
  witness_.note_commit(signed_view);
}

}  // namespace crowfly::gateway
