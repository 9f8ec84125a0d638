#include "gateway/catalog/access/access_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxKeysOfATenant = 10'000;

const sql::Select<uint64_t(TenantId)> kCountKeys{{kAccessKeys}, "SELECT count(*) FROM access_keys WHERE tenant = $1"};
const sql::Select<KeyRow(std::string, size_t)> kKeysAfter{{kAccessKeys},
                                                          kAccessKeys.select() + " WHERE id > $1 ORDER BY id LIMIT $2"};
const sql::Select<KeyRow(TenantId, bool, std::string, size_t)> kFamilysKeysAfter{
    {kAccessKeys, kTenants},
    kAccessKeys.select("k") +
        " WHERE tenant IN (SELECT id FROM tenants WHERE id = $1 OR (parent = $1 AND $2 = 1)) "
        "AND k.id > $3 ORDER BY k.id LIMIT $4"};

KeyRecord record_of_key(sql::Transaction& db, const KeyRow& row) {
  return {row.id,         db.at(kTenants, row.tenant).name,
          row.secret,     row.old_secret,
          row.old_until,  row.is_admin,
          row.direct,     row.created_at,
          row.expires_at, row.policy,
          row.note,       row.policy_feed};
}

std::optional<KeyRecord> key_with(sql::Transaction& db, const std::string& id) {
  const auto row = db.get(kAccessKeys, id);
  return row ? std::optional(record_of_key(db, *row)) : std::nullopt;
}

void put_key(sql::Transaction& db, const KeyRecord& key) {
  db.put(kAccessKeys,
         {key.id, steps::find_tenant(db, key.tenant).id, key.sealed_secret, key.sealed_old_secret, key.old_until,
          key.is_admin, key.direct, key.created_at, key.expires_at, key.policy, key.note, key.policy_feed});
}

KeyRecord visited(std::optional<KeyRecord> key, const std::function<void(KeyRecord*)>& visit) {
  visit(key ? &*key : nullptr);
  if (!key) throw Error(Code::no_such_entity, "There is no such access key.");
  return std::move(*key);
}

}  // namespace

Future<std::optional<KeyHolder>> AccessCatalog::find_key(std::string id) {
  return database_.look_up([id = std::move(id)](sql::Transaction& db) -> std::optional<KeyHolder> {
    const auto row = db.get(kAccessKeys, id);
    if (!row) return std::nullopt;
    Lineage lineage = steps::lineage_of(db, row->tenant);
    return KeyHolder{record_of_key(db, *row), std::move(lineage)};
  });
}

Future<> AccessCatalog::create_key(KeyRecord key) {
  return steps::write_access(database_, [key = std::move(key)](sql::Transaction& db) {
    const TenantId tenant = steps::find_tenant(db, key.tenant).id;
    if (db.value(kCountKeys, tenant) >= kMaxKeysOfATenant) {
      throw Error(Code::invalid_request, "A tenant has at most 10,000 keys.");
    }
    if (key_with(db, key.id)) throw Error(Code::entity_already_exists, "There is such an access key already.");
    put_key(db, key);
  });
}

Future<KeyRecord> AccessCatalog::change_key(std::string id, std::function<void(KeyRecord*)> change) {
  return steps::write_access(database_, [id = std::move(id), change = std::move(change)](sql::Transaction& db) {
    KeyRecord key = visited(key_with(db, id), change);
    if (key.policy != db.at(kAccessKeys, id).policy) {
      key.policy_feed = steps::advance_feed(db);
    }
    put_key(db, key);
    return key;
  });
}

Future<KeyRecord> AccessCatalog::delete_key(std::string id, std::function<void(KeyRecord*)> check) {
  return steps::write_access(database_, [id = std::move(id), check = std::move(check)](sql::Transaction& db) {
    KeyRecord key = visited(key_with(db, id), check);
    db.erase(kAccessKeys, id);
    return key;
  });
}

Future<std::vector<KeyRecord>> AccessCatalog::list_keys(TenantRange range, std::string after, size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Transaction& db) {
    std::vector<KeyRecord> all;
    const auto rows = range.name.empty() ? db.all(kKeysAfter, after, limit)
                                         : db.all(kFamilysKeysAfter, steps::find_tenant(db, range.name).id,
                                                  range.with_subtenants, after, limit);
    for (const KeyRow& row : rows) db.prefetch_rows(kTenants, row.tenant);
    all.reserve(rows.size());
    for (const KeyRow& row : rows) all.push_back(record_of_key(db, row));
    return all;
  });
}

}  // namespace crowfly::gateway
