#include "gateway/catalog/db/postgres/postgres.h"

#include <fmt/core.h>

namespace crowfly::gateway::sql {
namespace {

constexpr std::chrono::milliseconds kLongestSilence{500};
constexpr size_t kMostQueued = 1'024;
constexpr size_t kMostRunsInArrays = 1'024;

// Every statement is meant for an index. A plan that was made while a table was small would otherwise scan it long
// after.
constexpr const char* kSettings = R"(
SET search_path = crowfly;
SET default_transaction_isolation = 'read committed';
SET plan_cache_mode = force_generic_plan;
SET cursor_tuple_fraction = 0;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_sort = off;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET client_min_messages = warning;
SET lock_timeout = '1s';
SET tcp_keepalives_idle = 30;
SET idle_session_timeout = 0;
SET statement_timeout = '{0}s';
SET idle_in_transaction_session_timeout = '{0}s';
SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) IS NOT NULL;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') != 'remote_apply';
)";

const Command<void()> kBeginSnapshot{{}, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"};
const Command<void()> kBeginTransaction{{}, "BEGIN"};
const Command<void()> kTakeWritersLock{{}, "SELECT pg_advisory_xact_lock(1129467735, 0)"};  // "CROW"
const Command<void()> kCommitTransaction{{}, "COMMIT"};

}  // namespace

Postgres::Postgres(const std::string& url, std::chrono::seconds patience, Silences* silences)
    : link_(url, patience, silences) {
  link_.run_script(fmt::format(kSettings, patience.count()));
}

Prepared& Postgres::prepared(const Statement& statement) {
  std::unique_ptr<Prepared>& kept = prepared_[statement.id];
  if (!kept) kept = std::make_unique<Prepared>(link_, [this] { wait(); }, statement);
  return *kept;
}

Prepared& Postgres::before_sending(const Statement& statement) {
  if (has_ended_reading_) throw NotPrefetched();
  if (link_.queued() >= kMostQueued) wait();
  const bool writes = statement.use == Statement::Use::write && !statement.tables.empty();
  for (Prepared* query : prefetching_) {
    const Statement& asked = query->statement();
    if (writes && asked.use != Statement::Use::lookup && asked.names(statement.tables.front())) {
      query->forget_prefetched();
    }
    query->send_prefetches();
  }
  std::erase_if(prefetching_, [](const Prepared* query) { return !query->has_prefetched(); });
  return prepared(statement);
}

OpenRows Postgres::open(const Statement& statement, const Values& values) {
  Prepared& query = prepared(statement);
  if (const auto answer = query.prefetched(values)) {
    if (!answer->result) wait();
    if (!answer->result) throw Error(Code::internal_error, "The catalog has not answered a query.");
    query.show(*answer);
  } else {
    before_sending(statement).send(values, [&query](Answer given) { query.show(std::move(given)); });
    statement.use == Statement::Use::scan ? query.open_cursor() : wait();
  }
  return OpenRows(&query);
}

void Postgres::send_each(const Statement& write, Runs runs) {
  for (size_t sent = 0; sent < runs.size(); sent += kMostRunsInArrays) {
    before_sending(write).send_each(runs.subspan(sent, std::min(kMostRunsInArrays, runs.size() - sent)));
  }
}

bool Postgres::prefetch(const Statement& query, const Values& values) {
  if (has_ended_reading_) return false;
  Prepared& asked = prepared(query);
  if (!asked.has_prefetched()) prefetching_.push_back(&asked);
  return asked.prefetch(values);
}

void Postgres::keep_alive() {
  if (has_ended_reading_ || std::chrono::steady_clock::now() - answered_at_ < kLongestSilence) return;
  link_.send("SELECT");
  wait();
}

void Postgres::wait() try {
  for (Prepared* query : prefetching_) query->send_prefetches();
  link_.wait();
  answered_at_ = std::chrono::steady_clock::now();
} catch (const Error&) {
  has_failed_ = true;
  throw;
}

void Postgres::forget_transaction() {
  for (Prepared* query : std::exchange(prefetching_, {})) query->forget_prefetched();
  has_ended_reading_ = has_failed_ = false;
}

void Postgres::begin_reading() {
  forget_transaction();
  send(kBeginSnapshot, {});
}

void Postgres::end_reading() {
  commit();
  has_ended_reading_ = true;
}

void Postgres::begin_writing() {
  forget_transaction();
  send(kBeginTransaction, {});
  send(kTakeWritersLock, {});
}

void Postgres::commit() {
  send(kCommitTransaction, {});
  wait();
}

void Postgres::roll_back() {
  forget_transaction();
  try {
    link_.wait();
  } catch (const Away&) {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its statements are about to be undone
  }
  if (!link_.in_transaction()) return;
  link_.send("ROLLBACK");
  wait();
}

}  // namespace crowfly::gateway::sql
