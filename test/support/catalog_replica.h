#pragma once

#include <fmt/format.h>

#include <map>

#include "gateway/catalog/changes/change_record.h"
#include "gateway/catalog/tables.h"

namespace crowfly::test {

// A copy of a catalog that is kept up by its change records alone, as a journal or a search index would be.
class CatalogReplica {
 public:
  struct Diverged : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  // Applies the new records, and returns their events. Throws Diverged unless it then has what the catalog has. It
  // starts afresh if the next record has been dropped, as by a restore. The connection must be in a snapshot.
  std::vector<gateway::ObjectEvent> follow(gateway::sql::Connection& connection) {
    gateway::sql::Transaction db(connection);
    const std::vector<gateway::ChangeRow> records = db.every(gateway::kChanges);
    const uint64_t newest = records.empty() ? 0 : records.back().number;
    if (!records.empty() && newest - records.front().number + 1 != records.size())
      throw Diverged("numbers are missing");
    if (last_ && newest < *last_) throw Diverged("a record has gone");

    const State stored = read_state(connection);
    std::vector<gateway::ObjectEvent> events;
    if (!last_ || (!records.empty() && records.front().number > *last_ + 1)) {
      state_ = stored;
      last_ = newest;
    }
    for (const gateway::ChangeRow& record : records) {
      if (record.number <= *last_) continue;
      const std::vector<gateway::ObjectEvent> more = gateway::decode_events(record.events);
      std::pmr::monotonic_buffer_resource arena;
      apply(gateway::decode_row_changes(record.changed_rows, arena), more);
      events.insert(events.end(), more.begin(), more.end());
    }
    last_ = newest;
    for (const auto& [name, rows] : stored.tables) {
      if (state_.tables[name] != rows) throw Diverged("the records' rows do not add up to the table " + name);
    }
    if (state_.versions != stored.versions) throw Diverged("the records' events do not add up to the versions");
    return events;
  }

 private:
  using Values = gateway::sql::Values;
  using Kind = gateway::ObjectEvent::Kind;

  struct State {
    std::map<std::string, std::map<std::string, std::string>> tables;  // The bytes of each row, by its key.
    std::map<std::tuple<layout::BucketId, std::string, gateway::VersionId>, layout::RowId> versions;
  };

  static State read_state(gateway::sql::Connection& connection) {
    State state;
    for (const gateway::sql::AnyTable* table : gateway::kAllTables) {
      if (table == &gateway::kChanges) continue;
      auto& rows = state.tables[table->name];
      for (const gateway::sql::OpenRows row = connection.open(table->lookup(0), {}); row->next();) {
        const auto values = row->values(table->kinds);
        rows[gateway::sql::key_of(values, table->key_size)] = Values(values).bytes;
        if (table != &gateway::kObjects && table != &gateway::kHistory) continue;
        const auto version = gateway::sql::decode<gateway::VersionRow>(values);
        state.versions[{version.bucket, version.key, version.object.version}] = version.object.row;
      }
    }
    return state;
  }

  void apply(const gateway::sql::RowChange& change) {
    const auto& table = **std::ranges::find(gateway::kAllTables, change.table, &gateway::sql::TableName::name);
    auto& rows = state_.tables[table.name];
    const std::string key = gateway::sql::key_of(change.row, table.key_size);
    if (rows.contains(key) == (change.kind == gateway::sql::RowChange::Kind::inserted)) {
      throw Diverged("a record changes a row of " + table.name + " that is not as it says");
    }
    gateway::sql::OwnedValues row;
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const Values source = change.gives(column) ? change.row : Values{rows[key]};
      row.push_back(source.bytes.empty() ? gateway::sql::Value() : source[column]);
    }
    rows[key] = Values(row).bytes;
    if (change.kind == gateway::sql::RowChange::Kind::deleted) rows.erase(key);
  }

  void apply(const std::vector<gateway::sql::RowChange>& changes, const std::vector<gateway::ObjectEvent>& events) {
    std::multiset<uint64_t> fed;
    std::multiset<uint64_t> stale;
    for (const gateway::sql::RowChange& change : changes) {
      apply(change);
      if (change.table == "feed" && change.row.size > 1) fed.insert(change.row[2].integer);
    }
    for (const auto& [kind, bucket, key, version, row, is_marker] : events) {
      if (kind != Kind::created && !is_marker) stale.insert(number(row));
      if (kind == Kind::moved) continue;
      layout::RowId& known = state_.versions[{bucket, key, version}];
      if (kind != Kind::created && known != row) throw Diverged("an event is about no version of " + key);
      known = row;
      if (kind == Kind::deleted) state_.versions.erase({bucket, key, version});
    }
    if (fed != stale) throw Diverged("the feed does not have a record's events");
  }

  State state_;
  std::optional<uint64_t> last_;
};

}  // namespace crowfly::test
