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
  using Row = Values;  // In the arena. Empty if there is none.

  struct Versions {
    Row current;
    Row sent;      // What the database has.
    Row original;  // What it had when the transaction began.
    Row before;    // What it was before the last operation that changed it.
    bool is_changed = false;
    bool is_unsent = false;
    uint64_t last_operation = 0;  // The transaction keeps this, and `before`.
  };
  using Entries = std::pmr::map<std::string_view, Versions>;
  using Entry = Entries::value_type;  // Its address never changes.

  RowCache(const AnyTable& table, Connection& connection, std::pmr::memory_resource& arena)
      : table_(table), connection_(connection), arena_(arena) {}

  const AnyTable& table() const { return table_; }
  bool knows(const Values& key_start) const;

  // These two ask the database, unless they have before. `row` need only begin with the key.
  Entry& find(const Values& row);
  std::vector<Entry*> under(const Values& key_start);

  // Whole rows, as the database has them.
  void learn(const Values& row);
  void learn(Rows& rows);
  const Entries& known_rows() const { return present_; }

  void set(Entry& entry, const Row& row);
  // A copy to give the entry. It takes the place of `former`, one of the entry's, if nothing needs that any more.
  Row store(const Entry& entry, const Values& row, const Row& former);
  Entry* insert(const Values& row);  // Without asking the database. Null if it knows of a row with that key.

  size_t changed_rows() const { return changed_.size(); }
  void send_changes();                                       // Those that the database does not have yet.
  void list_changes(std::vector<RowChange>& changes) const;  // Since the transaction began.

 private:
  void note_change(Entry& entry);
  std::optional<RowChange> difference(const Row& before, const Row& after) const;

  const AnyTable& table_;
  Connection& connection_;
  std::pmr::memory_resource& arena_;
  Entries present_{&arena_};
  Entries absent_{&arena_};
  std::set<std::string> complete_starts_;  // Every row whose key begins with one of these is known.
  std::vector<Entry*> changed_;
  std::vector<Entry*> unsent_;
};

}  // namespace crowfly::gateway::sql
