#pragma once

#include <map>
#include <mutex>

#include "gateway/catalog/db/statement.h"

namespace crowfly::gateway::sql {

// A table whose rows are read and written by their key, which is its first columns. The statements for that are made
// from its description.
class AnyTable : public TableName {
 public:
  // PostgreSQL replaces many rows of a large table as two statements. It updates those of a small one in place, one by
  // one, since they change so often that dead index entries would outnumber them.
  enum class Size { small, large };

  AnyTable(std::string its_name, Size its_size, std::string_view its_columns, std::vector<Value::Kind> its_kinds,
           size_t its_key_size);

  std::string select(std::string_view alias = {}) const;  // SELECT, its columns, FROM, and its name.
  // In key order, the rows whose keys begin with so many given columns.
  const Statement& lookup(size_t key_columns) const { return lookups_.at(key_columns); }
  // It takes the key, and then the other columns whose bits are set.
  const Statement& update(uint64_t changed) const;

  const Size size;
  const std::vector<std::string_view> columns;
  const std::vector<Value::Kind> kinds;
  const size_t key_size;
  const Statement insert;
  const Statement erase;

 private:
  std::string where(size_t key_columns, std::string_view parameter) const;
  std::vector<Value::Kind> first_kinds(size_t count) const { return {kinds.begin(), kinds.begin() + count}; }
  Sql insert_sql() const;
  Sql erase_sql() const;

  std::vector<Statement> lookups_;
  mutable std::mutex mutex_;
  mutable std::map<uint64_t, Statement> updates_;
};

// `its_columns` are names with spaces between, in the order of Row's fields.
template <class Row, class... Key>
struct Table : AnyTable {
  Table(std::string its_name, Size its_size, std::string_view its_columns)
      : AnyTable(std::move(its_name), its_size, its_columns, kinds_of<Row>(), kinds_of<Key...>().size()) {}
};

}  // namespace crowfly::gateway::sql
