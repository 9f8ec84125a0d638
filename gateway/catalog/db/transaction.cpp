#include "gateway/catalog/db/transaction.h"

#include <cassert>

namespace crowfly::gateway::sql {

CatalogDamaged Transaction::damage(std::string_view cause) const {
  return {is_shared() ? CatalogDamaged::Place::postgres : CatalogDamaged::Place::file, cause};
}

bool Transaction::is_full() const {
  size_t rows = 0;
  for (const auto& cache : caches_) rows += cache->changed_rows();
  return rows > kMostChangedRows;
}

RowCache& Transaction::cache_of(const AnyTable& table) {
  for (const auto& cache : caches_) {
    if (&cache->table() == &table) return *cache;
  }
  return *caches_.emplace_back(std::make_unique<RowCache>(table, connection_, arena_));
}

void Transaction::prepare_for(const Statement& statement) {
  has_run_command_ |= statement.use == Statement::Use::write;
  if (statement.use == Statement::Use::lookup) return;
  for (const auto& cache : caches_) {
    if (statement.names(cache->table())) cache->send_changes();
  }
}

bool Transaction::prefetch_under(const AnyTable& table, const Values& key_start) {
  RowCache& cache = cache_of(table);
  if (cache.knows(key_start) || !connection_.prefetch(table.lookup(key_start.size), key_start)) return false;
  if (key_start.size < table.key_size) then([&cache, start = copy_into(arena_, key_start)] { cache.under(start); });
  return true;
}

OpenRows Transaction::open(const Statement& statement, const Values& values) {
  prepare_for(statement);
  return connection_.open(statement, values);
}

RowCache::Row Transaction::save_for_undo(RowCache& cache, RowCache::Entry& entry, RowCache::Row before) {
  assert(mode_ == Mode::write);
  connection_.keep_alive();
  if (std::exchange(entry.second.last_operation, operation_) == operation_) return before;
  undo_log_.push_back({cache, entry});
  return std::exchange(entry.second.before, before);
}

bool Transaction::write(const AnyTable& table, const Values& values, Write kind) {
  RowCache& cache = cache_of(table);
  if (kind == Write::insert) {
    RowCache::Entry* inserted = cache.insert(values);
    if (inserted == nullptr)
      throw Error(Code::internal_error, "The catalog already has such a row of " + table.name + ".");
    save_for_undo(cache, *inserted, {});
    return true;
  }
  RowCache::Entry& entry = cache.find(values);
  if (kind == Write::erase && !entry.second.current) return false;
  const RowCache::Row former = save_for_undo(cache, entry, entry.second.current);
  cache.set(entry, kind == Write::erase ? Values() : cache.store(entry, values, former));
  return true;
}

void Transaction::erase_all(const AnyTable& table, const Values& key_start) {
  RowCache& cache = cache_of(table);
  for (RowCache::Entry* entry : cache.under(key_start)) {
    save_for_undo(cache, *entry, entry->second.current);
    cache.set(*entry, {});
  }
}

void Transaction::finish_prefetching() {
  while (!next_round_.empty()) {
    for (const auto& more : std::exchange(next_round_, {})) {
      more();
      connection_.keep_alive();
    }
  }
}

void Transaction::begin_operation(bool is_batched) {
  if (!is_batched || !may_memoize_) memoized_.clear();
  may_memoize_ = is_batched;
  ++operation_;
  undo_log_.clear();
  events_before_ = events_.size();
  has_run_command_ = false;
}

bool Transaction::undo_operation() {
  if (has_run_command_ || connection_.has_failed()) return false;
  for (const Undo& undo : std::exchange(undo_log_, {})) undo.cache.set(undo.entry, undo.entry.second.before);
  events_.resize(events_before_);
  next_round_.clear();
  return true;
}

std::vector<RowChange> Transaction::changes() const {
  std::vector<RowChange> all;
  for (const auto& cache : caches_) cache->list_changes(all);
  return all;
}

void Transaction::send_changes() {
  for (const auto& cache : caches_) cache->send_changes();
}

}  // namespace crowfly::gateway::sql
