// What can change in a version once it is written: its tags and its lock.

#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

template <class Change>
std::optional<VersionId> amend(sql::Transaction& db, const ObjectName& name, ObjectEvent::Kind kind, Change change) {
  const Bucket bucket = steps::find_bucket(db, name.bucket);
  if (kind == ObjectEvent::Kind::locked && !bucket.has_object_lock) throw bucket_has_no_lock();
  steps::Version version = steps::require_version(db, bucket.id, name);
  Object& object = version.object;
  change(object.metadata);
  const VersionRow row{bucket.id, name.key, object};
  version.in_history ? db.put(kHistory, row) : db.put(kObjects, row);
  steps::add_event(db, {kind, bucket.id, name.key, object.version, object.row});
  return bucket.shown(object.version);
}

}  // namespace

Future<std::optional<VersionId>> ObjectCatalog::set_tags(ObjectName name, Fields tags) {
  return database_.write([name = std::move(name), tags = std::move(tags)](sql::Transaction& db) {
    return amend(db, name, ObjectEvent::Kind::tagged, [&](Metadata& metadata) { metadata.tags = tags; });
  });
}

Future<std::optional<VersionId>> ObjectCatalog::set_retention(ObjectName name, std::optional<Retention> retention,
                                                              bool bypass_governance) {
  return database_.write([name = std::move(name), retention, bypass_governance](sql::Transaction& db) {
    return amend(db, name, ObjectEvent::Kind::locked, [&](Metadata& metadata) {
      if (!metadata.lock.allows_retention(retention, wall_time(), bypass_governance)) throw object_is_locked();
      metadata.lock.retention = retention;
    });
  });
}

Future<std::optional<VersionId>> ObjectCatalog::set_legal_hold(ObjectName name, bool is_on) {
  return database_.write([name = std::move(name), is_on](sql::Transaction& db) {
    return amend(db, name, ObjectEvent::Kind::locked, [&](Metadata& metadata) { metadata.lock.legal_hold = is_on; });
  });
}

}  // namespace crowfly::gateway
