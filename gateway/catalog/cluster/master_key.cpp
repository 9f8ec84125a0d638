#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

void put_sealed_keys(sql::Transaction& db, const SealedKeys& keys) {
  db.update(kJournal, [&keys](JournalRow& row) {
    row.sealed_keys = keys.sealed;
    row.seal_check = keys.check;
  });
}

}  // namespace

Future<SealedKeys> ClusterCatalog::sealed_keys() {
  return database_.read([](sql::Transaction& db) {
    const JournalRow row = db.at(kJournal);
    return SealedKeys{row.sealed_keys, row.seal_check};
  });
}

Future<> ClusterCatalog::set_sealed_keys(SealedKeys sealed) {
  return database_.write([sealed = std::move(sealed)](sql::Transaction& db) { put_sealed_keys(db, sealed); });
}

Future<std::string> ClusterCatalog::master_key_id() {
  return database_.read([](sql::Transaction& db) -> std::string { return db.at(kCluster).master_key_id; });
}

Future<std::vector<WrappingKeyRecord>> ClusterCatalog::wrapping_keys() {
  return database_.read([](sql::Transaction& db) {
    std::vector<WrappingKeyRecord> all;
    for (const auto& [id, master_key_id, sealed] : db.every(kWrappingKeys)) all.push_back({id, master_key_id, sealed});
    return all;
  });
}

Future<> ClusterCatalog::set_master_key(std::string id, std::vector<WrappingKeyRecord> changed, SealedKeys sealed) {
  return steps::write_access(
      database_, [gateway = database_.gateway(), id = std::move(id), changed = std::move(changed),
                  sealed = std::move(sealed)](sql::Transaction& db) {
        if (db.is_shared()) {
          steps::void_terms(db, gateway, "the master key changes only while no other gateway serves; stop them first");
        }
        db.update(kCluster, [&](ClusterRow& cluster) {
          cluster.master_key_id = id;
          // The snapshot that there is lacks these keys, and may be sealed with another, so the next is due at once.
          if (cluster.last_snapshot > 0) cluster.snapshot_at = {};
        });
        put_sealed_keys(db, sealed);
        for (const WrappingKeyRecord& key : changed) db.put(kWrappingKeys, {key.id, key.master_key_id, key.sealed});
      });
}

}  // namespace crowfly::gateway
