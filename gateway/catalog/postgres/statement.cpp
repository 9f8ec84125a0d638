#include "gateway/catalog/postgres/statement.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>

#include "gateway/catalog/postgres/dialect.h"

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
void share_out(const Link::Result& result, const std::vector<Statement::Reader>& readers) {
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

Statement::Statement(Link& link, std::function<void()> wait, std::string name, std::string_view text,
                     Connection::Fetch fetch)
    : link_(link),
      wait_(std::move(wait)),
      name_(std::move(name)),
      translated_((fetch == Connection::Fetch::gradually ? "DECLARE " + name_ + " NO SCROLL CURSOR FOR " : "") +
                  for_postgres(text)),
      table_written_(table_written_by(text)),
      words_(words_in(text)),
      only_reads_(table_written_.empty() && (text.starts_with("SELECT") || text.starts_with("WITH"))) {}

void Statement::send(Values values, Reader reader) {
  if (!std::exchange(is_prepared_, true)) {
    link_.prepare(name_, translated_, values, [this](const Link::Result& result) { is_prepared_ = result != nullptr; });
  }
  if (!reader) return link_.execute(name_, values);
  link_.execute(name_, values, [reader = std::move(reader)](const Link::Result& result) {
    if (result) reader({result, 0, PQntuples(result.get())});
  });
}

void Statement::gather(Values values, Reader reader) {
  runs_.push_back({{values.begin(), values.end()}, std::move(reader)});
  for (Value& value : runs_.back().values) {
    if (!value.string.empty()) value.string = strings_of_runs_.emplace_back(value.string);
  }
}

void Statement::send_gathered() {
  if (runs_.size() >= kLeastRunsInArrays) {
    send_as_arrays();
  } else {
    for (Run& run : runs_) send(run.values, std::move(run.reader));
  }
  drop_gathered();
}

void Statement::send_as_arrays() {
  const std::string name = name_ + "_many";
  const std::vector<Value>& like = runs_.front().values;
  if (!std::exchange(is_prepared_for_many_, true)) {
    link_.prepare(name, for_many(translated_, like), {},
                  [this](const Link::Result& result) { is_prepared_for_many_ = result != nullptr; });
  }
  std::deque<std::string> encoded;
  std::vector<Value> arrays;
  std::vector<Value> column(runs_.size());
  for (size_t i = 0; i < like.size(); ++i) {
    std::ranges::transform(runs_, column.begin(), [i](const Run& run) { return run.values[i]; });
    arrays.push_back(Value::of(Bytes{encoded.emplace_back(array_of(column))}));
  }
  std::vector<Reader> readers;
  readers.reserve(runs_.size());
  for (Run& run : runs_) readers.push_back(std::move(run.reader));
  link_.execute(name, arrays, [readers = std::move(readers)](const Link::Result& result) {
    if (result) share_out(result, readers);
  });
}

void Statement::drop_gathered() {
  runs_.clear();
  strings_of_runs_.clear();
}

void Statement::show(Answer answer) {
  shown_ = std::move(answer);
  row_ = -1;
}

void Statement::open_cursor() {
  fetched_ = kFirstFetch;
  fetch();
  has_cursor_ = true;
}

void Statement::fetch() {
  link_.send(fmt::format("FETCH {} FROM {}", fetched_, name_),
             [this](const Link::Result& result) { show({result, 0, PQntuples(result.get())}); });
  wait_();
}

bool Statement::next() {
  if (has_cursor_ && row_ + 1 == fetched_) {
    fetched_ = std::min(8 * fetched_, kLargestFetch);
    fetch();
  }
  return ++row_ < shown_.rows;
}

bool Statement::is_null(int column) const {
  return PQgetisnull(shown_.result.get(), shown_.first_row + row_, column) != 0;
}

int64_t Statement::integer(int column) const {
  const std::string_view bytes = view(column);
  if (!bytes.empty() && PQftype(shown_.result.get(), column) == kNumeric) return whole_numeric(bytes);
  return static_cast<int64_t>(big_endian(bytes));
}

std::string_view Statement::view(int column) const {
  return field(shown_.result.get(), shown_.first_row + row_, column);
}

void Statement::close() noexcept try {
  show({});
  if (std::exchange(has_cursor_, false)) link_.send("CLOSE " + name_);
} catch (const Away&) {  // NOLINT(bugprone-empty-catch): the next call meets it again
}

}  // namespace crowfly::gateway::sql
