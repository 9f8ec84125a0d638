#pragma once

#include <any>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/row_cache.h"

namespace crowfly::gateway::sql {

// A query's rows, each decoded as it is reached.
template <class Row>
class Cursor {
 public:
  struct Iterator {
    Row& operator*() { return *row; }
    void operator++() { row = cursor.next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !row; }

    Cursor& cursor;
    std::optional<Row> row;
  };

  explicit Cursor(OpenRows rows) : rows_(std::move(rows)) {}

  std::optional<Row> next() {
    if (!rows_->next()) return std::nullopt;
    return decode<Row>([this, column = 0](Value::Kind kind) mutable { return rows_->value(column++, kind); });
  }
  Iterator begin() { return {*this, next()}; }
  std::default_sentinel_t end() const { return {}; }

 private:
  OpenRows rows_;
};

// What the catalog's operations are given, inside a transaction that their runner has begun on the connection.
//
// Rows are changed in memory. A table's changes are sent when a query names it, and at the end, so a batch of
// operations costs a few statements for each table. An operation that refuses is undone by changing its rows back.
// Failures are thrown as Error.
class Transaction {
 public:
  enum class Mode { read, brief_read, write };  // A brief one is on a network thread.

  template <class Type>
  using Given = const std::type_identity_t<Type>&;

  explicit Transaction(Connection& connection, Mode mode = Mode::read) : connection_(connection), mode_(mode) {}

  bool is_shared() const { return connection_.is_shared(); }
  bool is_brief() const { return mode_ == Mode::brief_read; }
  // It holds so many changes that an operation which can go on in another transaction should.
  bool is_full() const;
  CatalogDamaged damage(std::string_view cause) const;

  // Queries. Use all(), not rows(), in a loop that changes the query's tables.

  template <Statement::Use kUse, class Row, class... Parameters>
  Cursor<Row> rows(const Typed<kUse, Row(Parameters...)>& query, Given<Parameters>... given) {
    return Cursor<Row>(open(query, encode(query.parameters.size(), given...)));
  }

  template <Statement::Use kUse, class Row, class... Parameters>
  std::vector<Row> all(const Typed<kUse, Row(Parameters...)>& query, Given<Parameters>... given) {
    std::vector<Row> found;
    for (Row& row : rows(query, given...)) found.push_back(std::move(row));
    return found;
  }

  template <Statement::Use kUse, class Row, class... Parameters>
  std::optional<Row> first(const Typed<kUse, Row(Parameters...)>& query, Given<Parameters>... given) {
    return rows(query, given...).next();
  }

  // 0, or empty, if there is no row.
  template <Statement::Use kUse, class Row, class... Parameters>
  Row value(const Typed<kUse, Row(Parameters...)>& query, Given<Parameters>... given) {
    return first(query, given...).value_or(Row());
  }

  template <class... Parameters>
  void run(const Command<void(Parameters...)>& command, Given<Parameters>... given) {
    prepare_for(command);
    connection_.send(command, encode(command.parameters.size(), given...));
  }

  // Rows, by their keys.

  template <class Row, class... Key>
  std::optional<Row> get(const Table<Row, Key...>& table, Given<Key>... key) {
    const OwnedValues given = encode(table.key_size, key...);
    if (!keeps_rows()) return Cursor<Row>(connection_.open(table.lookup(given.size()), given)).next();
    const RowCache::Row found = cache_of(table).find(given).second.current;
    return found ? std::optional(decode<Row>(found)) : std::nullopt;
  }

  // For a row that another says is there.
  template <class Row, class... Key>
  Row at(const Table<Row, Key...>& table, Given<Key>... key) {
    std::optional<Row> row = get(table, key...);
    if (!row) throw Error(Code::internal_error, "The catalog has lost a row of " + table.name + ".");
    return std::move(*row);
  }

  // These two are in key order, if the keys are numbers.
  template <class Row, class... Key>
  std::vector<Row> every(const Table<Row, Key...>& table) {
    return rows_under<Row>(table, {});
  }

  template <class Row, class First, class... Others>
  std::vector<Row> under(const Table<Row, First, Others...>& table, Given<First> start) {
    return rows_under<Row>(table, encode(1, start));
  }

  // Requires that there is no row with its key.
  template <class Row, class... Key>
  void insert(const Table<Row, Key...>& table, Given<Row> row) {
    write(table, encode(table.columns.size(), row), Write::insert);
  }

  // Inserts or replaces.
  template <class Row, class... Key>
  void put(const Table<Row, Key...>& table, Given<Row> row) {
    write(table, encode(table.columns.size(), row), Write::put);
  }

  // False if there is no such row. `change` must leave its key alone.
  template <class Row, class Key, class Change>
  bool update(const Table<Row, Key>& table, Given<Key> key, const Change& change) {
    std::optional<Row> row = get(table, key);
    if (!row) return false;
    change(*row);
    put(table, *row);
    return true;
  }

  // For a table of one row.
  template <class Row, class Change>
  Row update(const Table<Row>& table, const Change& change) {
    Row row = at(table);
    change(row);
    put(table, row);
    return row;
  }

  // False if there was none.
  template <class Row, class... Key>
  bool erase(const Table<Row, Key...>& table, Given<Key>... key) {
    return write(table, encode(table.key_size, key...), Write::erase);
  }

  template <class Row, class First, class... Others>
  void erase_under(const Table<Row, First, Others...>& table, Given<First> start) {
    erase_all(table, encode(1, start));
  }

  void erase_all(const AnyTable& table, const Values& key_start = {});

  // Finding rows by other means than their keys, without sending the table's changes first. After load(), the
  // known_ calls see every row that the lookup would find, as it now is.

  template <class Row, class... Key, class... Parameters>
  void load(const Table<Row, Key...>& table, const Lookup<Row(Parameters...)>& lookup, Given<Parameters>... given) {
    cache_of(table).learn(*open(lookup, encode(lookup.parameters.size(), given...)));
  }

  // Spares a later call from asking for a row that a query has just given.
  template <class Row, class... Key>
  void learn(const Table<Row, Key...>& table, Given<Row> row) {
    cache_of(table).learn(encode(table.columns.size(), row));
  }

  // Of the rows that have been read or written so far, the last whose key is not past this one.
  template <class Row, class... Key>
  std::optional<Row> known_up_to(const Table<Row, Key...>& table, Given<Key>... key) {
    const auto& known = cache_of(table).known_rows();
    const auto after = known.upper_bound(key_of(encode(table.key_size, key...), table.key_size));
    return after == known.begin() ? std::nullopt : std::optional(decode<Row>(std::prev(after)->second.current));
  }

  // Of the same rows, those whose last column is this string.
  template <class Row, class... Key>
  std::vector<Row> known_ending_with(const Table<Row, Key...>& table, std::string_view last) {
    std::vector<Row> found;
    for (const auto& [key, row] : cache_of(table).known_rows()) {
      if (row.current[table.columns.size() - 1].string == last) found.push_back(decode<Row>(row.current));
    }
    return found;
  }

  // Prefetching, which does nothing on SQLite. It changes no result: what is asked for here shares one round trip, and
  // whatever is not costs its own. Each call returns false if there was nothing new to ask.

  // The row with this key, or with fewer columns those under it.
  template <class... Key>
  bool prefetch_rows(const AnyTable& table, const Key&... key) {
    return is_shared() && prefetch_under(table, encode(sizeof...(key), key...));
  }

  // Those that a lookup finds, for when their keys are not known yet.
  template <class Row, class... Key, class... Parameters>
  void prefetch_rows_by(const Table<Row, Key...>& table, const Lookup<Row(Parameters...)>& lookup,
                        Given<Parameters>... given) {
    if (prefetch(lookup, given...)) then([this, &table, &lookup, given...] { load(table, lookup, given...); });
  }

  template <Statement::Use kUse, class Row, class... Parameters>
  bool prefetch(const Typed<kUse, Row(Parameters...)>& query, Given<Parameters>... given) {
    if (!is_shared()) return false;
    prepare_for(query);
    return connection_.prefetch(query, encode(query.parameters.size(), given...));
  }

  // Calls `more`, which may prefetch what follows from the answers, once all that has been asked for so far has come.
  template <class More>
  void then(More more) {
    if (is_shared()) next_round_.emplace_back(std::move(more));
  }

  void finish_prefetching();
  // Whether to prefetch what so many more parts of objects name. A batch of large objects has too many to hold at once.
  bool has_room_for_parts(uint64_t parts) { return (prefetched_parts_ += parts) <= kMostPrefetchedParts || parts == 0; }

  // What a batched operation works out from settings, which none of those change. Each use has a `load` of its own
  // type, which tells it from the others.
  template <class Load>
  std::shared_ptr<const std::invoke_result_t<Load>> memoize(uint64_t id, const Load& load) {
    using Result = std::shared_ptr<const std::invoke_result_t<Load>>;
    static constexpr char kUse = 0;
    if (!may_memoize_) memoized_.clear();
    if (const auto kept = memoized_.find({&kUse, id}); kept != memoized_.end())
      return std::any_cast<Result>(kept->second);
    Result result = std::make_shared<std::invoke_result_t<Load>>(load());
    memoized_[{&kUse, id}] = result;
    return result;
  }

  // For the change record. It is undone with the operation that added it.
  void add_event(std::string_view encoded) { events_ += encoded; }

  // For the runner.
  void begin_operation(bool is_batched);
  bool has_operation_written() const { return !undo_log_.empty() || has_run_command_; }
  bool undo_operation();  // False if only rolling back the transaction can.
  const std::string& events() const { return events_; }
  std::vector<RowChange> changes() const;  // They last as long as it does.
  void send_changes();

 private:
  enum class Write { insert, put, erase };
  static constexpr size_t kFirstArenaBytes = 16 << 10;
  static constexpr size_t kMostChangedRows = 100'000;
  static constexpr uint64_t kMostPrefetchedParts = 10'000;

  struct Undo {
    RowCache& cache;
    RowCache::Entry& entry;
  };

  template <class Row>
  std::vector<Row> rows_under(const AnyTable& table, const Values& start) {
    std::vector<Row> found;
    for (const auto* entry : cache_of(table).under(start)) found.push_back(decode<Row>(entry->second.current));
    return found;
  }

  bool keeps_rows() const { return mode_ == Mode::write || is_shared(); }
  RowCache& cache_of(const AnyTable& table);
  void prepare_for(const Statement& statement);
  bool prefetch_under(const AnyTable& table, const Values& key_start);
  OpenRows open(const Statement& statement, const Values& values);
  bool write(const AnyTable& table, const Values& values, Write kind);
  // Gives the version of the row that an undo no longer needs.
  RowCache::Row save_for_undo(RowCache& cache, RowCache::Entry& entry, RowCache::Row before);

  Connection& connection_;
  const Mode mode_;
  std::pmr::monotonic_buffer_resource arena_{kFirstArenaBytes};  // Rows lie in the order of their use, and go at once.
  std::vector<std::unique_ptr<RowCache>> caches_;
  std::vector<std::function<void()>> next_round_;
  std::map<std::pair<const void*, uint64_t>, std::any> memoized_;
  bool may_memoize_ = false;
  uint64_t prefetched_parts_ = 0;
  std::string events_;

  // Of the operation that is running.
  uint64_t operation_ = 1;
  std::vector<Undo> undo_log_;
  size_t events_before_ = 0;
  bool has_run_command_ = false;
};

}  // namespace crowfly::gateway::sql
