// What can change in a version once it is written: its tags and its lock.

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

template <class Change>
std::optional<VersionId> amend(sql::Connection& db, const ObjectName& name, bool needs_lock, Change change) {
  const Bucket bucket = steps::find_bucket(db, name.bucket);
  if (needs_lock && !bucket.has_object_lock) throw bucket_has_no_lock();
  steps::Version version = steps::require_version(db, bucket.id, name);
  Object& object = version.object;
  change(object.metadata);
  db.run(version.in_history ? "UPDATE history SET tags = ?, lock = ? WHERE bucket = ? AND key = ? AND row = ?"
                            : "UPDATE objects SET tags = ?, lock = ? WHERE bucket = ? AND key = ? AND row = ?",
         sql::Bytes{encode_fields(object.metadata.tags)}, sql::Bytes{encode_lock(object.metadata.lock)}, bucket.id,
         sql::Bytes{name.key}, object.row);
  steps::add_to_feed(db, bucket.id, object.row);  // Clients cache the metadata with the layout.
  return bucket.shown(object.version);
}

}  // namespace

Future<std::optional<VersionId>> ObjectCatalog::set_tags(ObjectName name, Fields tags) {
  return database_.write([name = std::move(name), tags = std::move(tags)](sql::Connection& db) {
    return amend(db, name, /*needs_lock=*/false, [&](Metadata& metadata) { metadata.tags = tags; });
  });
}

Future<std::optional<VersionId>> ObjectCatalog::set_retention(ObjectName name, std::optional<Retention> retention,
                                                              bool bypass_governance) {
  return database_.write([name = std::move(name), retention, bypass_governance](sql::Connection& db) {
    return amend(db, name, /*needs_lock=*/true, [&](Metadata& metadata) {
      if (!metadata.lock.allows_retention(retention, wall_time(), bypass_governance)) throw object_is_locked();
      metadata.lock.retention = retention;
    });
  });
}

Future<std::optional<VersionId>> ObjectCatalog::set_legal_hold(ObjectName name, bool is_on) {
  return database_.write([name = std::move(name), is_on](sql::Connection& db) {
    return amend(db, name, /*needs_lock=*/true, [&](Metadata& metadata) { metadata.lock.legal_hold = is_on; });
  });
}

}  // namespace crowfly::gateway
