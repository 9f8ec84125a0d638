#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "gateway/catalog/memo.h"

namespace crowfly::gateway::sql {

// Binds as a BLOB. Any other string binds as TEXT.
struct Bytes {
  std::string_view raw;
};

struct Value {
  enum class Kind { null, integer, text, bytes };

  template <class Given>
  static Value of(const Given& given) {
    if constexpr (std::is_integral_v<Given> || std::is_enum_v<Given>) {
      return {Kind::integer, static_cast<int64_t>(given)};
    } else if constexpr (requires { given.time_since_epoch(); }) {
      return {Kind::integer, given.time_since_epoch().count()};
    } else if constexpr (std::is_same_v<Given, Bytes>) {
      return {Kind::bytes, 0, given.raw};
    } else if constexpr (requires { given.raw(); }) {
      return {Kind::bytes, 0, given.raw()};
    } else {
      return {Kind::text, 0, given};
    }
  }

  Kind kind = Kind::null;
  int64_t integer = 0;
  std::string_view string;
};
using Values = std::span<const Value>;

// What a database gives a Query. NULL reads as 0, or as empty.
class Rows {
 public:
  virtual ~Rows() = default;
  virtual bool next() = 0;
  virtual bool is_null(int column) const = 0;
  virtual int64_t integer(int column) const = 0;
  virtual std::string_view view(int column) const = 0;
  virtual void close() noexcept = 0;
};

// One run of a prepared statement. Failures are thrown as Error.
class Query {
 public:
  explicit Query(Rows& rows) : rows_(rows) {}
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query() { rows_.close(); }

  bool next() { return rows_.next(); }

  bool is_null(int column) const { return rows_.is_null(column); }
  std::string_view view(int column) const { return rows_.view(column); }  // Good until next().
  std::string string(int column) const { return std::string(view(column)); }

  template <class Number = uint64_t>
  Number number(int column) const {
    return static_cast<Number>(rows_.integer(column));
  }

  template <class Id>
  Id id(int column) const {
    return Id::from_raw(view(column));
  }

 private:
  Rows& rows_;
};

// SQLite or PostgreSQL, for one thread at a time. `text` is SQL that both take (postgres/dialect.h), and outlives the
// connection: statements are kept by its address, so one cannot run inside itself.
class Connection {
 public:
  enum class Fetch { at_once, gradually };

  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  // For rows that are few, or that will all be read.
  template <class... Given>
  Query query(const char* text, const Given&... given) {
    return Query(open(text, values(given...), Fetch::at_once));
  }

  // For rows without a bound, of which only the first may be wanted.
  template <class... Given>
  Query scan(const char* text, const Given&... given) {
    return Query(open(text, values(given...), Fetch::gradually));
  }

  // The first column of the first row, or 0 without one.
  template <class... Given>
  uint64_t number(const char* text, const Given&... given) {
    auto row = query(text, given...);
    return row.next() ? row.number(0) : 0;
  }

  // It need not wait, so a failure may be thrown by a later call.
  template <class... Given>
  void run(const char* text, const Given&... given) {
    send(text, values(given...));
  }

  // The same for an INSERT of one row of values, or a DELETE, that a routine write makes. Where each statement is
  // costly it waits for others of its text, until something else names its table.
  template <class... Given>
  void gather(const char* text, const Given&... given) {
    send_with_others(text, values(given...));
  }

  // Returns how many rows it changed.
  template <class... Given>
  int change(const char* text, const Given&... given) {
    return count_changes(text, values(given...));
  }

  // A statement that nearly always answers true. It may be taken to, and the work is then done again if it did not.
  template <class... Given>
  bool presume(const char* text, const Given&... given) {
    return presume_true(text, values(given...));
  }

  // Where each question is a round trip, the queries that `ask` makes go together, and their answers are kept for when
  // they are made again. In `ask` they find no rows. Of writes only routine ones rehearse. An answer is dropped when a
  // table that it names is written with its query's last value, or at all if that had none. A routine write that
  // changes one in any other way must call forget_rehearsed().
  virtual void rehearse(const std::function<void()>& /*ask*/) {}
  virtual void forget_rehearsed() {}
  virtual bool is_rehearsing() const { return false; }

  virtual bool is_postgres() const { return false; }
  virtual void run_script(const std::string& text) = 0;

  virtual Rows& open(const char* text, Values values, Fetch fetch) = 0;
  virtual void send(const char* text, Values values) { count_changes(text, values); }

  Memo& memo() { return memo_; }

 private:
  template <class... Given>
  static std::array<Value, sizeof...(Given)> values(const Given&... given) {
    return {Value::of(given)...};
  }

  virtual int count_changes(const char* text, Values values) = 0;
  virtual void send_with_others(const char* text, Values values) { send(text, values); }
  virtual bool presume_true(const char* text, Values values) {
    Query row(open(text, values, Fetch::at_once));
    return row.next() && row.number<bool>(0);
  }

  Memo memo_{*this};
};

}  // namespace crowfly::gateway::sql
