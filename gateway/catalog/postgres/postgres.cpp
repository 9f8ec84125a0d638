#include "gateway/catalog/postgres/postgres.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include "gateway/catalog/postgres/dialect.h"

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kMostQueued = 1'024;
constexpr int kFirstFetch = 16;
constexpr int kLargestFetch = 1'024;
constexpr Oid kNumeric = 1700;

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
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') != 'remote_apply';
)";

uint64_t big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// What sum() gives: a count of digits, the first one's weight, a sign and a scale, and then digits in base 10,000.
int64_t whole_numeric(std::string_view bytes) {
  const auto word = [bytes](size_t index) { return big_endian(bytes.substr(2 * index, 2)); };
  uint64_t number = 0;
  for (size_t digit = 0; digit <= word(1); ++digit) number = number * 10'000 + (digit < word(0) ? word(4 + digit) : 0);
  return static_cast<int64_t>(word(2) == 0 ? number : -number);
}

std::string key_of(Values values) {
  std::string key;
  for (const Value& value : values) key += fmt::format("{} {} {}", value.integer, value.string.size(), value.string);
  return key;
}

}  // namespace

class Postgres::Statement final : public Rows {
 public:
  Statement(Postgres& db, std::string given_name, std::string_view text, Fetch fetch)
      : name(std::move(given_name)),
        translated((fetch == Fetch::gradually ? "DECLARE " + name + " NO SCROLL CURSOR FOR " : "") +
                   for_postgres(text)),
        only_reads(text.starts_with("SELECT") || text.starts_with("WITH")),
        db_(db) {}

  void show(Link::Result result) {
    result_ = std::move(result);
    row_ = -1;
    rows_ = PQntuples(result_.get());
  }

  void open_cursor() {
    fetched_ = kFirstFetch;
    fetch();
    has_cursor_ = true;
  }

  bool next() override {
    if (has_cursor_ && row_ + 1 == fetched_) {
      fetched_ = std::min(8 * fetched_, kLargestFetch);
      fetch();
    }
    return ++row_ < rows_;
  }

  bool is_null(int column) const override { return PQgetisnull(result_.get(), row_, column) != 0; }

  int64_t integer(int column) const override {
    const std::string_view bytes = view(column);
    if (!bytes.empty() && PQftype(result_.get(), column) == kNumeric) return whole_numeric(bytes);
    return static_cast<int64_t>(big_endian(bytes));
  }

  std::string_view view(int column) const override {
    return {PQgetvalue(result_.get(), row_, column), static_cast<size_t>(PQgetlength(result_.get(), row_, column))};
  }

  void close() noexcept override try {
    show(nullptr);
    if (std::exchange(has_cursor_, false)) db_.link_.send("CLOSE " + name);
  } catch (const Away&) {  // NOLINT(bugprone-empty-catch): the next call meets it again
  }

  const std::string name;
  const std::string translated;
  const bool only_reads;
  bool is_prepared = false;

 private:
  void fetch() {
    db_.link_.send(fmt::format("FETCH {} FROM {}", fetched_, name),
                   [this](const Link::Result& result) { show(result); });
    db_.wait();
  }

  Postgres& db_;
  Link::Result result_;
  int row_ = -1;
  int rows_ = 0;
  int fetched_ = 0;
  bool has_cursor_ = false;
};

Postgres::Postgres(const std::string& url, std::chrono::seconds patience, Silences* silences)
    : link_(url, patience, silences) {
  link_.run_script(fmt::format(kSettings, patience.count()));
}

Postgres::~Postgres() = default;

Postgres::Statement& Postgres::prepared(const char* text, Values values, Fetch fetch) {
  if (has_ended_reading_) throw Unrehearsed();
  if (link_.queued() >= kMostQueued) wait();
  std::unique_ptr<Statement>& statement = statements_[text];
  if (!statement) statement = std::make_unique<Statement>(*this, fmt::format("s{}", statements_.size()), text, fetch);
  if (!std::exchange(statement->is_prepared, true)) {
    link_.prepare(statement->name, statement->translated, values,
                  [&made = *statement](const Link::Result& result) { made.is_prepared = result != nullptr; });
  }
  if (!statement->only_reads) ++writes_;
  return *statement;
}

Rows& Postgres::open(const char* text, Values values, Fetch fetch) {
  if (is_rehearsing_) {
    Statement& statement = prepared(text, values, fetch);
    if (const auto [kept, is_new] = rehearsed_.try_emplace({text, key_of(values)}); is_new) {
      link_.execute(statement.name, values, [&answer = kept->second](const Link::Result& result) { answer = result; });
    }
    return statement;
  }
  if (const auto kept = rehearsed_.empty() ? rehearsed_.end() : rehearsed_.find({text, key_of(values)});
      kept != rehearsed_.end()) {
    if (!kept->second) wait();
    Statement& statement = *statements_.at(text);
    statement.show(kept->second);
    if (mode_ == Mode::presuming) rehearsed_.erase(kept);
    return statement;
  }

  Statement& statement = prepared(text, values, fetch);
  link_.execute(statement.name, values, [&statement](const Link::Result& result) { statement.show(result); });
  fetch == Fetch::gradually ? statement.open_cursor() : wait();
  return statement;
}

void Postgres::send(const char* text, Values values) {
  link_.execute(prepared(text, values, Fetch::at_once).name, values);
}

int Postgres::count_changes(const char* text, Values values) {
  const auto changed = std::make_shared<Link::Result>();
  link_.execute(prepared(text, values, Fetch::at_once).name, values,
                [changed](const Link::Result& result) { *changed = result; });
  wait();
  return std::stoi(PQcmdTuples(changed->get()));
}

bool Postgres::presume_true(const char* text, Values values) {
  ++writes_;
  if (mode_ != Mode::presuming) {
    Query row(open(text, values, Fetch::at_once));
    return row.next() && row.number<bool>(0);
  }
  link_.execute(prepared(text, values, Fetch::at_once).name, values, [this](const Link::Result& result) {
    is_spoilt_ |= PQntuples(result.get()) == 0 || *PQgetvalue(result.get(), 0, 0) == 0;
  });
  return true;
}

void Postgres::rehearse(const std::function<void()>& ask) {
  if (mode_ == Mode::careful) return;
  is_rehearsing_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> ended(&is_rehearsing_, [](bool* flag) { *flag = false; });
  ask();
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
