#pragma once

#include <map>
#include <set>

#include "gateway/catalog/db/connection.h"
#include "gateway/catalog/db/table.h"

namespace crowfly::gateway::sql {

// The rows of one table that a transaction has read or changed.
//
// 1. It forgets nothing. So a row of the database whose key it does not know has not been changed.
// 2. What it knows of a key, even that there is no such row, overrides what the database says.
class RowCache {
 public:
  using Row = std::shared_ptr<const Values>;  // Null if there is none.

  RowCache(const AnyTable& table, Connection& connection) : table_(table), connection_(connection) {}

  const AnyTable& table() const { return table_; }
  bool knows(const Values& key) const;

  // These ask the database, unless they have before.
  Row find(const Values& key);
  std::vector<Row> under(const Values& key_start);

  // Whole rows, as the database has them.
  void learn(Values row);
  void learn(Rows& rows);
  const std::map<std::string, Row>& known_rows() const { return present_; }

  // Returns the row that was there. A key that is not known is taken to have had none.
  Row set(const std::string& key, Row row);

  void send_changes();                                       // Those that the database does not have yet.
  void list_changes(std::vector<RowChange>& changes) const;  // Since the transaction began.

 private:
  struct History {
    Row original;
    Row sent;
  };

  Row current(const std::string& key) const;
  std::optional<RowChange> difference(const Row& before, const Row& after) const;

  const AnyTable& table_;
  Connection& connection_;
  std::map<std::string, Row> present_;
  std::set<std::string> absent_;
  std::set<std::string> complete_starts_;  // Every row whose key begins with one of these is known.
  std::map<std::string, History> changed_;
  std::set<std::string_view> unsent_;  // Keys of changed_.
};

}  // namespace crowfly::gateway::sql
