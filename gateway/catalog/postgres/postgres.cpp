#include "gateway/catalog/postgres/postgres.h"

#include <fmt/core.h>
#include <libpq-fe.h>

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kMostQueued = 1'024;
constexpr size_t kMostGathered = 1'024;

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

}  // namespace

Postgres::Postgres(const std::string& url, std::chrono::seconds patience, Silences* silences)
    : link_(url, patience, silences) {
  link_.run_script(fmt::format(kSettings, patience.count()));
}

Postgres::~Postgres() = default;

Statement& Postgres::statement_for(const char* text, Fetch fetch) {
  std::unique_ptr<Statement>& statement = statements_[text];
  if (!statement) {
    statement =
        std::make_unique<Statement>(link_, [this] { wait(); }, fmt::format("s{}", statements_.size()), text, fetch);
  }
  return *statement;
}

// Comes before each statement that is sent or kept back.
void Postgres::make_way_for(const Statement& statement, Values values) {
  if (has_ended_reading_) throw Unrehearsed();
  if (link_.queued() >= kMostQueued) wait();
  send_kept_back([&](const Statement& kept) {
    return &kept == &statement ? kept.gathered() >= kMostGathered : statement.names(kept.table_written());
  });
  if (statement.only_reads()) return;
  ++writes_;
  rehearsed_.note_write(statement.table_written(), values);
}

void Postgres::keep_back(Statement& statement, Values values, Statement::Reader reader) {
  make_way_for(statement, values);
  if (statement.gathered() == 0) kept_back_.push_back(&statement);
  statement.gather(values, std::move(reader));
}

void Postgres::send_kept_back(const std::function<bool(const Statement&)>& is_due) {
  for (Statement* kept : kept_back_) {
    if (is_due(*kept)) kept->send_gathered();
  }
  std::erase_if(kept_back_, [](const Statement* kept) { return kept->gathered() == 0; });
}

Rows& Postgres::open(const char* text, Values values, Fetch fetch) {
  Statement& statement = statement_for(text, fetch);
  if (is_rehearsing_) {
    if (const auto answer = rehearsed_.add(statement, values)) {
      keep_back(statement, values, [answer](Answer given) { *answer = std::move(given); });
    }
  } else if (const auto answer = rehearsed_.find(statement, values)) {
    if (!answer->result) wait();
    if (!answer->result) throw Error(Code::internal_error, "The catalog has not answered a query.");
    statement.show(*answer);
  } else {
    make_way_for(statement, values);
    statement.send(values, [&statement](Answer given) { statement.show(std::move(given)); });
    fetch == Fetch::gradually ? statement.open_cursor() : wait();
  }
  return statement;
}

void Postgres::send(const char* text, Values values) {
  Statement& statement = statement_for(text);
  make_way_for(statement, values);
  statement.send(values);
}

void Postgres::send_with_others(const char* text, Values values) {
  is_in_haste() ? keep_back(statement_for(text), values) : send(text, values);
}

int Postgres::count_changes(const char* text, Values values) {
  Statement& statement = statement_for(text);
  make_way_for(statement, values);
  const auto changed = std::make_shared<Link::Result>();
  statement.send(values, [changed](Answer given) { *changed = std::move(given.result); });
  wait();
  return std::stoi(PQcmdTuples(changed->get()));
}

bool Postgres::presume_true(const char* text, Values values) {
  if (mode_ != Mode::presuming) {
    Query row(open(text, values, Fetch::at_once));
    return row.next() && row.number<bool>(0);
  }
  const auto check = [this](const Answer& given) {
    is_spoilt_ |= given.rows == 0 || *PQgetvalue(given.result.get(), given.first_row, 0) == 0;
  };
  Statement& statement = statement_for(text);
  if (is_in_haste() && std::string_view(text).starts_with("SELECT")) {
    keep_back(statement, values, check);
  } else {
    make_way_for(statement, values);
    statement.send(values, check);
  }
  return true;
}

void Postgres::rehearse(const std::function<void()>& ask) {
  if (mode_ != Mode::reading && !is_in_haste()) return;
  is_rehearsing_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> ended(&is_rehearsing_, [](bool* flag) { *flag = false; });
  ask();
  send_kept_back([](const Statement& kept) { return kept.only_reads(); });
}

void Postgres::end_routine() {
  memo().turn(false);
  send_kept_back([](const Statement& /*kept*/) { return true; });
  rehearsed_.clear();
}

void Postgres::wait() {
  const bool was_spoilt = is_spoilt_;
  try {
    link_.wait();
  } catch (const Error&) {
    is_spoilt_ = true;
    throw;
  }
  if (is_spoilt_ && !was_spoilt) throw Error(Code::internal_error, "The catalog is not as it was presumed to be.");
}

void Postgres::begin(const char* text, Mode mode) {
  mode_ = mode;
  rehearsed_.clear();
  has_ended_reading_ = is_spoilt_ = false;
  run(text);
}

void Postgres::begin_reading() { begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", Mode::reading); }

void Postgres::end_reading() {
  run("COMMIT");
  wait();
  has_ended_reading_ = true;
}

void Postgres::begin_writing(bool may_presume) {
  begin("BEGIN", may_presume ? Mode::presuming : Mode::careful);
  run("SELECT pg_advisory_xact_lock(1129467735, 0)");  // "CROW"
}

void Postgres::drop_failures() try { link_.wait(); } catch (const Away&) {
  throw;
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): their statements are about to be undone
}

void Postgres::roll_back() {
  drop_failures();
  memo().discard();
  for (Statement* kept : std::exchange(kept_back_, {})) kept->drop_gathered();
  has_ended_reading_ = is_spoilt_ = false;
  if (!link_.in_transaction()) return;
  link_.send("ROLLBACK");
  wait();
}

void Postgres::roll_back_to_savepoint() {
  drop_failures();
  is_spoilt_ = false;
  link_.send("ROLLBACK TO job");
  wait();
}

}  // namespace crowfly::gateway::sql
