#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kMaxKeysOfATenant = 10'000;

std::optional<KeyRecord> key_with(sql::Connection& db, std::string_view id) {
  auto row = db.query(
      "SELECT k.id, t.name, secret, old_secret, old_until, admin, direct, created_at, expires_at, policy, note, "
      "policy_feed FROM access_keys k JOIN tenants t ON t.id = tenant WHERE k.id = ?",
      id);
  if (!row.next()) return std::nullopt;
  return KeyRecord{row.string(0),
                   row.string(1),
                   row.string(2),
                   row.string(3),
                   time_at(row, 4),
                   row.number<bool>(5),
                   row.number<protocol::DirectAccess>(6),
                   time_at(row, 7),
                   time_at(row, 8),
                   row.string(9),
                   row.string(10),
                   row.number(11)};
}

void put_key(sql::Connection& db, const KeyRecord& key) {
  db.run("DELETE FROM access_keys WHERE id = ?", key.id);
  db.run(
      "INSERT INTO access_keys (id, tenant, secret, old_secret, old_until, admin, direct, created_at, expires_at, "
      "policy, note, policy_feed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      key.id, steps::find_tenant(db, key.tenant).id, sql::Bytes{key.sealed_secret}, sql::Bytes{key.sealed_old_secret},
      key.old_until, key.is_admin, key.direct, key.created_at, key.expires_at, key.policy, key.note, key.policy_feed);
}

KeyRecord visited(std::optional<KeyRecord> key, const std::function<void(KeyRecord*)>& visit) {
  visit(key ? &*key : nullptr);
  if (!key) throw Error(Code::no_such_entity, "There is no such access key.");
  return std::move(*key);
}

}  // namespace

Future<std::optional<KeyHolder>> AccessCatalog::find_key(std::string id) {
  return database_.look_up([id = std::move(id)](sql::Connection& db) -> std::optional<KeyHolder> {
    std::optional<KeyRecord> key = key_with(db, id);
    if (!key) return std::nullopt;
    Lineage lineage = steps::lineage_of(db, TenantId{db.number("SELECT tenant FROM access_keys WHERE id = ?", id)});
    return KeyHolder{std::move(*key), std::move(lineage)};
  });
}

Future<> AccessCatalog::create_key(KeyRecord key) {
  return database_.write_access([key = std::move(key)](sql::Connection& db) {
    const TenantId tenant = steps::find_tenant(db, key.tenant).id;
    if (db.number("SELECT count(*) FROM access_keys WHERE tenant = ?", tenant) >= kMaxKeysOfATenant) {
      throw Error(Code::invalid_request, "A tenant has at most 10,000 keys.");
    }
    if (key_with(db, key.id)) throw Error(Code::entity_already_exists, "There is such an access key already.");
    put_key(db, key);
  });
}

Future<KeyRecord> AccessCatalog::change_key(std::string id, std::function<void(KeyRecord*)> change) {
  return database_.write_access([id = std::move(id), change = std::move(change)](sql::Connection& db) {
    KeyRecord key = visited(key_with(db, id), change);
    if (db.number("SELECT policy != ? FROM access_keys WHERE id = ?", key.policy, id) != 0) {
      key.policy_feed = steps::advance_feed(db);
    }
    put_key(db, key);
    return key;
  });
}

Future<KeyRecord> AccessCatalog::delete_key(std::string id, std::function<void(KeyRecord*)> check) {
  return database_.write_access([id = std::move(id), check = std::move(check)](sql::Connection& db) {
    KeyRecord key = visited(key_with(db, id), check);
    db.run("DELETE FROM access_keys WHERE id = ?", id);
    return key;
  });
}

Future<std::vector<KeyRecord>> AccessCatalog::list_keys(TenantRange range, std::string after, size_t limit) {
  return database_.read([range = std::move(range), after = std::move(after), limit](sql::Connection& db) {
    std::vector<KeyRecord> all;
    auto row = range.name.empty()
                   ? db.query("SELECT id FROM access_keys WHERE id > ? ORDER BY id LIMIT ?", after, limit)
                   : db.query(
                         "SELECT k.id FROM tenants t CROSS JOIN access_keys k ON tenant = t.id "
                         "WHERE (t.id = ?1 OR (parent = ?1 AND ?2 = 1)) AND k.id > ?3 ORDER BY k.id LIMIT ?4",
                         steps::find_tenant(db, range.name).id, range.with_subtenants, after, limit);
    while (row.next()) all.push_back(visited(key_with(db, row.view(0)), [](KeyRecord*) {}));
    return all;
  });
}

Future<std::string> ClusterCatalog::master_key_id() {
  return database_.read([](sql::Connection& db) {
    auto row = db.query("SELECT master_key_id FROM cluster");
    row.next();
    return row.string(0);
  });
}

Future<std::vector<WrappingKeyRecord>> ClusterCatalog::wrapping_keys() {
  return database_.read([](sql::Connection& db) {
    std::vector<WrappingKeyRecord> all;
    for (auto row = db.query("SELECT id, master_key_id, sealed FROM wrapping_keys ORDER BY id"); row.next();) {
      all.push_back({row.number(0), row.string(1), row.string(2)});
    }
    return all;
  });
}

Future<> ClusterCatalog::set_master_key(std::string id, std::vector<WrappingKeyRecord> changed) {
  return database_.write_access(
      [gateway = database_.gateway(), id = std::move(id), changed = std::move(changed)](sql::Connection& db) {
        if (db.is_postgres()) {
          steps::require_no_others(db, gateway,
                                   "the master key changes only while no other gateway serves; stop them first");
          db.run("UPDATE sharing SET terms = terms + 1, keys = x''");
        }

        // The snapshot that there is lacks these keys, and may be sealed with another, so the next is due at once.
        db.run("UPDATE cluster SET snapshot_at = iif(last_snapshot > 0, 0, snapshot_at), master_key_id = ?",
               sql::Bytes{id});
        for (const WrappingKeyRecord& key : changed) {
          db.run(
              "INSERT INTO wrapping_keys (id, master_key_id, sealed) VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE "
              "SET master_key_id = ?2, sealed = ?3",
              key.id, sql::Bytes{key.master_key_id}, sql::Bytes{key.sealed});
        }
      });
}

}  // namespace crowfly::gateway
