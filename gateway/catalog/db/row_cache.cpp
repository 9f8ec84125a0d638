#include "gateway/catalog/db/row_cache.h"

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kLeastReplaced = 3;

}  // namespace

bool RowCache::knows(const Values& key) const {
  const std::string text = key_of(key);
  return key.size() < table_.key_size ? complete_starts_.contains(text)
                                      : present_.contains(text) || absent_.contains(text);
}

RowCache::Row RowCache::current(const std::string& key) const {
  const auto found = present_.find(key);
  return found == present_.end() ? nullptr : found->second;
}

RowCache::Row RowCache::find(const Values& key) {
  std::string text = key_of(key);
  if (Row row = current(text); row || absent_.contains(text)) return row;
  if (complete_starts_.contains("") || complete_starts_.contains(key_of(key, 1))) return nullptr;
  learn(*connection_.open(table_.lookup(key.size()), key));
  Row row = current(text);
  if (!row) absent_.insert(std::move(text));
  return row;
}

std::vector<RowCache::Row> RowCache::under(const Values& key_start) {
  const std::string start = key_of(key_start);
  if (!complete_starts_.contains(start)) learn(*connection_.open(table_.lookup(key_start.size()), key_start));
  complete_starts_.insert(start);
  std::vector<Row> rows;
  for (auto at = present_.lower_bound(start); at != present_.end() && at->first.starts_with(start); ++at) {
    rows.push_back(at->second);
  }
  return rows;
}

void RowCache::learn(Values row) {
  std::string key = key_of(row, table_.key_size);
  if (!absent_.contains(key)) present_.try_emplace(std::move(key), std::make_shared<Values>(std::move(row)));
}

void RowCache::learn(Rows& rows) {
  while (rows.next()) learn(rows.values(table_.kinds));
}

RowCache::Row RowCache::set(const std::string& key, Row row) {
  Row before = current(key);
  unsent_.insert(changed_.try_emplace(key, History{before, before}).first->first);
  if (row) {
    absent_.erase(key);
    present_.insert_or_assign(key, std::move(row));
  } else {
    present_.erase(key);
    absent_.insert(key);
  }
  return before;
}

std::optional<RowChange> RowCache::difference(const Row& before, const Row& after) const {
  using Kind = RowChange::Kind;
  if (before == after) return std::nullopt;
  RowChange change{table_.name, !before ? Kind::inserted : after ? Kind::updated : Kind::deleted};
  const Values& row = after ? *after : *before;
  change.values.reserve(row.size());
  for (size_t column = 0; column < row.size(); ++column) {
    if (column >= table_.key_size && before && (*before)[column] == row[column]) continue;
    change.columns |= uint64_t{1} << column;
    change.values.push_back(row[column]);
  }
  if (change.kind == Kind::updated && change.values.size() == table_.key_size) return std::nullopt;
  return change;
}

// Deletions go first, so that no unique index sees two rows at once.
void RowCache::send_changes() {
  std::vector<Values> deleted;
  std::vector<Values> inserted;
  std::vector<std::pair<RowChange, Row>> updated;
  for (const std::string_view view : std::exchange(unsent_, {})) {
    const std::string key(view);
    const Row row = current(key);
    auto change = difference(std::exchange(changed_.at(key).sent, row), row);
    if (!change) continue;
    if (change->kind == RowChange::Kind::updated) {
      updated.emplace_back(std::move(*change), row);
    } else {
      (row ? inserted : deleted).push_back(std::move(change->values));
    }
  }
  if (connection_.is_shared() && table_.size == AnyTable::Size::large && updated.size() >= kLeastReplaced) {
    for (const auto& [change, row] : std::exchange(updated, {})) {
      deleted.emplace_back(row->begin(), row->begin() + table_.key_size);
      inserted.push_back(*row);
    }
  }
  connection_.send_each(table_.erase, std::move(deleted));
  for (const auto& [change, row] : updated) connection_.send(table_.update(change.columns), change.values);
  connection_.send_each(table_.insert, std::move(inserted));
}

void RowCache::list_changes(std::vector<RowChange>& changes) const {
  for (const auto& [key, history] : changed_) {
    if (auto change = difference(history.original, current(key))) changes.push_back(std::move(*change));
  }
}

}  // namespace crowfly::gateway::sql
