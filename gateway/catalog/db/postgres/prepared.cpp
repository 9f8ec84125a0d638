#include "gateway/catalog/db/postgres/prepared.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kLeastRunsInArrays = 3;  // Fewer cost less one by one.
constexpr int kFirstFetch = 16;
constexpr int kLargestFetch = 1'024;
constexpr Oid kNumeric = 1700;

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

std::string_view field(const PGresult* result, int row, int column) {
  return {PQgetvalue(result, row, column), static_cast<size_t>(PQgetlength(result, row, column))};
}

// Gives each reader the rows with its place.
void share_out(const Link::Result& result, const std::vector<Prepared::Reader>& readers) {
  const int rows = PQntuples(result.get());
  const int place = PQnfields(result.get()) - 1;
  int row = 0;
  for (size_t i = 0; i < readers.size(); ++i) {
    const int first = row;
    while (row < rows && big_endian(field(result.get(), row, place)) == i + 1) ++row;
    if (readers[i]) readers[i]({result, first, row - first});
  }
  if (row != rows) throw Away("it gave the answers to several queries out of order");
}

}  // namespace

Prepared::Prepared(Link& link, std::function<void()> wait, const Statement& statement)
    : link_(link), wait_(std::move(wait)), statement_(statement), name_(fmt::format("s{}", statement.id)) {}

void Prepared::prepare_once(const std::string& name, const std::string& text,
                            const std::vector<Value::Kind>& parameters, bool& is_prepared) {
  is_prepared = true;
  link_.prepare(name, text, parameters,
                [&is_prepared](const Link::Result& result) { is_prepared = result != nullptr; });
}

void Prepared::send(const Values& values, Reader reader) {
  if (!is_prepared_) {
    const std::string cursor =
        statement_.use == Statement::Use::scan ? "DECLARE " + name_ + " NO SCROLL CURSOR FOR " : "";
    prepare_once(name_, cursor + statement_.sql.postgres, statement_.parameters, is_prepared_);
  }
  if (!reader) return link_.execute(name_, values, statement_.parameters.size());
  link_.execute(name_, values, statement_.parameters.size(), [reader = std::move(reader)](const Link::Result& result) {
    if (result) reader({result, 0, PQntuples(result.get())});
  });
}

void Prepared::send_each(Runs runs, std::vector<Reader> readers) {
  readers.resize(runs.size());
  if (runs.size() < kLeastRunsInArrays || statement_.sql.batch.empty()) {
    for (size_t i = 0; i < runs.size(); ++i) send(runs[i], std::move(readers[i]));
    return;
  }
  const std::string name = name_ + "_batch";
  if (!is_batch_prepared_) {
    // The lateral subquery, which OFFSET keeps whole, leaves the planner no choice but to look each place up.
    prepare_once(name,
                 statement_.use == Statement::Use::write
                     ? statement_.sql.batch
                     : fmt::format("SELECT found.*, place FROM {}, LATERAL ({} OFFSET 0) AS found",
                                   given_rows(statement_.parameters), statement_.sql.batch),
                 {}, is_batch_prepared_);
  }
  OwnedValues arrays;
  for (const Value::Kind kind : statement_.parameters) {
    arrays.push_back({Value::Kind::bytes, 0, array_of(runs, arrays.size(), kind)});
  }
  link_.execute(name, arrays, arrays.size(), [readers = std::move(readers)](const Link::Result& result) {
    if (result) share_out(result, readers);
  });
}

bool Prepared::prefetch(const Values& values) {
  std::shared_ptr<Answer>& answer = answers_[key_of(values, statement_.parameters.size())];
  if (answer) return false;
  answer = std::make_shared<Answer>();
  OwnedValues& copy = unsent_.emplace_back(values.size);
  for (const Value value : values) copy.push_back(value);
  readers_of_unsent_.emplace_back([answer](Answer given) { *answer = std::move(given); });
  return true;
}

void Prepared::send_prefetches() {
  const std::vector<OwnedValues> unsent = std::exchange(unsent_, {});
  send_each(std::vector<Values>(unsent.begin(), unsent.end()), std::exchange(readers_of_unsent_, {}));
}

std::shared_ptr<const Answer> Prepared::prefetched(const Values& values) const {
  const auto found = answers_.empty() ? answers_.end() : answers_.find(key_of(values, statement_.parameters.size()));
  return found == answers_.end() ? nullptr : found->second;
}

void Prepared::forget_prefetched() {
  answers_.clear();
  unsent_.clear();
  readers_of_unsent_.clear();
}

void Prepared::show(Answer answer) {
  shown_ = std::move(answer);
  row_ = -1;
}

void Prepared::open_cursor() {
  fetched_ = kFirstFetch;
  fetch();
  has_cursor_ = true;
}

void Prepared::fetch() {
  link_.send(fmt::format("FETCH {} FROM {}", fetched_, name_),
             [this](const Link::Result& result) { show({result, 0, PQntuples(result.get())}); });
  wait_();
}

bool Prepared::next() {
  if (has_cursor_ && row_ + 1 == fetched_) {
    fetched_ = std::min(8 * fetched_, kLargestFetch);
    fetch();
  }
  return ++row_ < shown_.rows;
}

Value Prepared::value(int column, Value::Kind kind) const {
  const PGresult* result = shown_.result.get();
  const std::string_view bytes = field(result, shown_.first_row + row_, column);
  if (bytes.empty() && PQgetisnull(result, shown_.first_row + row_, column) != 0) return {};
  if (kind != Value::Kind::integer) return {kind, 0, bytes};
  return {kind, PQftype(result, column) == kNumeric ? whole_numeric(bytes) : static_cast<int64_t>(big_endian(bytes))};
}

void Prepared::close() noexcept try {
  show({});
  if (std::exchange(has_cursor_, false)) link_.send("CLOSE " + name_);
} catch (const Away&) {  // NOLINT(bugprone-empty-catch): the next call meets it again
}

}  // namespace crowfly::gateway::sql
