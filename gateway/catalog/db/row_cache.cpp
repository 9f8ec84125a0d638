#include "gateway/catalog/db/row_cache.h"

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kLeastReplaced = 3;

}  // namespace

bool RowCache::knows(const Values& key_start) const {
  const std::string key = key_of(key_start, table_.key_size);
  return key_start.size() < table_.key_size ? complete_starts_.contains(key)
                                            : present_.contains(key) || absent_.contains(key);
}

RowCache::Entry& RowCache::find(const Values& row) {
  std::string key = key_of(row, table_.key_size);
  if (const auto known = present_.find(key); known != present_.end()) return *known;
  const auto [absent, is_new] = absent_.try_emplace(std::move(key));
  if (!is_new || complete_starts_.contains("") || complete_starts_.contains(key_of(row, 1))) return *absent;
  auto unknown = absent_.extract(absent);  // Until the database has answered.
  const OpenRows stored = connection_.open(table_.lookup(table_.key_size), row);
  if (!stored->next()) return *absent_.insert(std::move(unknown)).position;
  const Row found = std::make_shared<Values>(stored->values(table_.kinds));
  unknown.mapped() = {found, found, found};
  return *present_.insert(std::move(unknown)).position;
}

std::vector<RowCache::Entry*> RowCache::under(const Values& key_start) {
  const std::string start = key_of(key_start, table_.key_size);
  if (!complete_starts_.contains(start)) learn(*connection_.open(table_.lookup(key_start.size()), key_start));
  complete_starts_.insert(start);
  std::vector<Entry*> entries;
  for (auto at = present_.lower_bound(start); at != present_.end() && at->first.starts_with(start); ++at) {
    entries.push_back(&*at);
  }
  return entries;
}

void RowCache::learn(Values row) {
  std::string key = key_of(row, table_.key_size);
  if (absent_.contains(key)) return;
  const Row stored = std::make_shared<Values>(std::move(row));
  present_.try_emplace(std::move(key), Versions{stored, stored, stored});
}

void RowCache::learn(Rows& rows) {
  while (rows.next()) learn(rows.values(table_.kinds));
}

void RowCache::note_change(Entry& entry) {
  if (!std::exchange(entry.second.is_changed, true)) changed_.push_back(&entry);
  if (!std::exchange(entry.second.is_unsent, true)) unsent_.push_back(&entry);
}

void RowCache::set(Entry& entry, Row row) {
  const bool was_present = entry.second.current != nullptr;
  if (was_present && !row) absent_.insert(present_.extract(entry.first));
  if (!was_present && row) present_.insert(absent_.extract(entry.first));
  entry.second.current = std::move(row);
  note_change(entry);
}

RowCache::Entry* RowCache::insert(Values row) {
  std::string key = key_of(row, table_.key_size);
  auto was_absent = absent_.extract(key);
  Entry& entry =
      was_absent ? *present_.insert(std::move(was_absent)).position : *present_.try_emplace(std::move(key)).first;
  if (entry.second.current) return nullptr;
  entry.second.current = std::make_shared<Values>(std::move(row));
  note_change(entry);
  return &entry;
}

std::optional<RowChange> RowCache::difference(const Row& before, const Row& after) const {
  if (before == after) return std::nullopt;
  const uint64_t key = (uint64_t{1} << table_.key_size) - 1;
  if (!after) return RowChange{table_.name, RowChange::Kind::deleted, key, before};
  if (!before) return RowChange{table_.name, RowChange::Kind::inserted, (uint64_t{1} << after->size()) - 1, after};
  uint64_t columns = key;
  auto was = before->begin();
  for (size_t column = 0; const Value value : *after) columns |= uint64_t{value != was.take()} << column++;
  if (columns == key) return std::nullopt;
  return RowChange{table_.name, RowChange::Kind::updated, columns, after};
}

// Deletions go first, so that no unique index sees two rows at once.
void RowCache::send_changes() {
  std::vector<Row> deleted;
  std::vector<Row> inserted;
  std::vector<RowChange> updated;
  for (Entry* entry : std::exchange(unsent_, {})) {
    Versions& versions = entry->second;
    versions.is_unsent = false;
    auto change = difference(std::exchange(versions.sent, versions.current), versions.current);
    if (!change) continue;
    if (change->kind == RowChange::Kind::updated) {
      updated.push_back(std::move(*change));
    } else {
      (versions.current ? inserted : deleted).push_back(std::move(change->row));
    }
  }
  if (connection_.is_shared() && table_.size == AnyTable::Size::large && updated.size() >= kLeastReplaced) {
    for (const RowChange& change : std::exchange(updated, {})) inserted.push_back(deleted.emplace_back(change.row));
  }
  connection_.send_each(table_.erase, deleted);
  for (const RowChange& change : updated) connection_.send(table_.update(change.columns), change.given_values());
  connection_.send_each(table_.insert, inserted);
}

void RowCache::list_changes(std::vector<RowChange>& changes) const {
  for (const Entry* entry : changed_) {
    if (auto change = difference(entry->second.original, entry->second.current)) changes.push_back(std::move(*change));
  }
}

}  // namespace crowfly::gateway::sql
