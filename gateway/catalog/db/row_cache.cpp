#include "gateway/catalog/db/row_cache.h"

namespace crowfly::gateway::sql {
namespace {

constexpr size_t kLeastReplaced = 3;

}  // namespace

bool RowCache::knows(const Values& key_start) const {
  const std::string key = key_of(key_start, table_.key_size);
  return key_start.size < table_.key_size ? complete_starts_.contains(key)
                                          : present_.contains(key) || absent_.contains(key);
}

RowCache::Entry& RowCache::find(const Values& row) {
  const std::string key = key_of(row, table_.key_size);
  for (Entries* entries : {&present_, &absent_}) {
    if (const auto known = entries->find(key); known != entries->end()) return *known;
  }
  Row found;
  if (!complete_starts_.contains("") && !complete_starts_.contains(key_of(row, 1))) {
    const OpenRows stored = connection_.open(table_.lookup(table_.key_size), row);
    if (stored->next()) found = copy_into(arena_, stored->values(table_.kinds));
  }
  return *(found ? present_ : absent_).emplace(copy_into(arena_, key), Versions{found, found, found}).first;
}

std::vector<RowCache::Entry*> RowCache::under(const Values& key_start) {
  const std::string start = key_of(key_start, table_.key_size);
  if (!complete_starts_.contains(start)) learn(*connection_.open(table_.lookup(key_start.size), key_start));
  complete_starts_.insert(start);
  std::vector<Entry*> entries;
  for (auto at = present_.lower_bound(start); at != present_.end() && at->first.starts_with(start); ++at) {
    entries.push_back(&*at);
  }
  return entries;
}

void RowCache::learn(const Values& row) {
  const std::string key = key_of(row, table_.key_size);
  if (present_.contains(key) || absent_.contains(key)) return;
  const Row stored = copy_into(arena_, row);
  present_.emplace(copy_into(arena_, key), Versions{stored, stored, stored});
}

void RowCache::learn(Rows& rows) {
  while (rows.next()) learn(rows.values(table_.kinds));
}

void RowCache::note_change(Entry& entry) {
  if (!std::exchange(entry.second.is_changed, true)) changed_.push_back(&entry);
  if (!std::exchange(entry.second.is_unsent, true)) unsent_.push_back(&entry);
}

void RowCache::set(Entry& entry, const Row& row) {
  const bool was_present = static_cast<bool>(entry.second.current);
  if (was_present && !row) absent_.insert(present_.extract(entry.first));
  if (!was_present && row) present_.insert(absent_.extract(entry.first));
  entry.second.current = row;
  note_change(entry);
}

RowCache::Row RowCache::store(const Entry& entry, const Values& row, const Row& former) {
  const Versions& versions = entry.second;
  const auto is_former = [&former](const Row& kept) { return kept.bytes.data() == former.bytes.data(); };
  if (former.bytes.size() != row.bytes.size() || is_former(versions.sent) || is_former(versions.original) ||
      is_former(versions.before)) {
    return copy_into(arena_, row);
  }
  row.bytes.copy(const_cast<char*>(former.bytes.data()), row.bytes.size());
  return former;
}

RowCache::Entry* RowCache::insert(const Values& row) {
  const std::string key = key_of(row, table_.key_size);
  auto was_absent = absent_.extract(key);
  Entry& entry = was_absent ? *present_.insert(std::move(was_absent)).position
                            : *present_.try_emplace(copy_into(arena_, key)).first;
  if (entry.second.current) return nullptr;
  entry.second.current = copy_into(arena_, row);
  note_change(entry);
  return &entry;
}

std::optional<RowChange> RowCache::difference(const Row& before, const Row& after) const {
  if (before == after) return std::nullopt;
  const uint64_t key = (uint64_t{1} << table_.key_size) - 1;
  if (!after) return RowChange{table_.name, RowChange::Kind::deleted, key, before};
  if (!before) return RowChange{table_.name, RowChange::Kind::inserted, (uint64_t{1} << after.size) - 1, after};
  uint64_t columns = key;
  auto was = before.begin();
  for (size_t column = 0; const Value value : after) columns |= uint64_t{value != was.take()} << column++;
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
    const auto change = difference(std::exchange(versions.sent, versions.current), versions.current);
    if (!change) continue;
    if (change->kind == RowChange::Kind::updated) {
      updated.push_back(*change);
    } else {
      (versions.current ? inserted : deleted).push_back(change->row);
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
    if (const auto change = difference(entry->second.original, entry->second.current)) changes.push_back(*change);
  }
}

}  // namespace crowfly::gateway::sql
