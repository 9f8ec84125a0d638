#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

struct sqlite3;
struct sqlite3_stmt;

namespace crowfly::gateway::sql {

// Binds as a BLOB. Any other string binds as TEXT.
struct Bytes {
  std::string_view raw;
};

// One run of a prepared statement. Failures are thrown as Error.
class Query {
 public:
  template <class... Values>
  explicit Query(sqlite3_stmt* statement, const Values&... values) : statement_(statement) {
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query();

  bool next();

  bool is_null(int column) const;
  std::string_view view(int column) const;  // Good until next().
  std::string string(int column) const { return std::string(view(column)); }
  template <class Number = uint64_t>
  Number number(int column) const {
    return static_cast<Number>(integer(column));
  }
  template <class Id>
  Id id(int column) const {
    return Id::from_raw(view(column));
  }

 private:
  int64_t integer(int column) const;
  void bind_integer(int index, int64_t value);
  void bind_string(int index, std::string_view value, bool is_text);

  template <class Value>
  void bind(int index, const Value& value) {
    if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      bind_integer(index, static_cast<int64_t>(value));
    } else if constexpr (requires { value.time_since_epoch(); }) {
      bind_integer(index, value.time_since_epoch().count());
    } else if constexpr (std::is_same_v<Value, Bytes>) {
      bind_string(index, value.raw, false);
    } else if constexpr (requires { value.raw(); }) {
      bind_string(index, value.raw(), false);
    } else {
      bind_string(index, value, true);
    }
  }

  sqlite3_stmt* statement_;
};

// For one thread at a time. `text` is always a literal: statements are kept by its address, so one cannot run inside
// itself.
class Connection {
 public:
  enum class Role { writer, reader, hasty_reader };  // The last waits for no lock.
  Connection(const std::filesystem::path& file, Role role);
  ~Connection();

  template <class... Values>
  Query query(const char* text, const Values&... values) {
    return Query(prepared(text), values...);
  }

  // Returns how many rows it changed.
  template <class... Values>
  int run(const char* text, const Values&... values) {
    query(text, values...).next();
    return changes();
  }

  // The first column of the first row, or 0 without one.
  template <class... Values>
  uint64_t number(const char* text, const Values&... values) {
    auto row = query(text, values...);
    return row.next() ? row.number(0) : 0;
  }

  void run_script(const std::string& text);
  bool in_transaction() const;
  bool failed_to_sync() const;  // In the last call.
  int64_t rows_ever_changed() const;
  // Keeps the write-ahead log short. For the writer, between transactions.
  void checkpoint_if_due(bool may_wait_for_readers);
  // One snapshot of the whole database, into a new file that is not synced.
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop);

 private:
  sqlite3_stmt* prepared(const char* text);
  int changes() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
  int log_pages_ = 0;
  int checkpointed_pages_ = 0;
};

}  // namespace crowfly::gateway::sql
