#include <fmt/core.h>

#include "gateway/catalog/access/access_catalog.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

std::optional<std::string> setting_of(sql::Transaction& db, layout::BucketId bucket, std::string_view name) {
  auto row = db.get(kBucketSettings, bucket, name);
  return row ? std::optional<std::string>(std::move(row->value)) : std::nullopt;
}

BucketRules rules_of(sql::Transaction& db, const BucketName& name) {
  const BucketRow row = steps::bucket_row(db, name);
  const layout::BucketId id = row.bucket.id;
  for (const auto setting : {kPolicySetting, kPublicAccessSetting, kEncryptionSetting})
    db.prefetch_rows(kBucketSettings, id, setting);
  return {row.bucket,
          steps::lineage_of(db, row.bucket.tenant),
          row.stored.quota_bytes,
          row.policy_feed,
          setting_of(db, id, kPolicySetting),
          setting_of(db, id, kPublicAccessSetting),
          setting_of(db, id, kEncryptionSetting),
          row.is_cache()};
}

void require_ordinary(sql::Transaction& db, const Bucket& bucket, std::string_view feature) {
  if (!db.at(kBuckets, bucket.id).is_cache()) return;
  throw Error(Code::invalid_bucket_state,
              fmt::format("The bucket {} is a cache, which drops objects by itself, so it cannot have {}.", bucket.name,
                          feature));
}

Future<> change_bucket(Database& database, BucketName name, std::function<void(sql::Transaction&, Bucket&)> change) {
  return database.write([name = std::move(name), change = std::move(change)](sql::Transaction& db) {
    BucketRow row = steps::bucket_row(db, name);
    change(db, row.bucket);
    db.put(kBuckets, row);
    steps::count_other_change(db);
  });
}

}  // namespace

void steps::put_setting(sql::Transaction& db, layout::BucketId bucket, std::string_view name,
                        const std::optional<std::string>& value) {
  if (value) db.put(kBucketSettings, {bucket, std::string(name), *value});
  if (value || db.erase(kBucketSettings, bucket, name)) count_other_change(db);
}

Future<std::optional<std::string>> ObjectCatalog::get_setting(BucketName bucket, std::string name) {
  return database_.read([bucket = std::move(bucket), name = std::move(name)](sql::Transaction& db) {
    return setting_of(db, steps::bucket_id(db, bucket), name);
  });
}

Future<> ObjectCatalog::put_setting(BucketName bucket, std::string name, std::optional<std::string> value) {
  return database_.write(
      [bucket = std::move(bucket), name = std::move(name), value = std::move(value)](sql::Transaction& db) {
        steps::put_setting(db, steps::bucket_id(db, bucket), name, value);
      });
}

Future<BucketRules> AccessCatalog::bucket_rules(BucketName name) {
  return database_.look_up([name = std::move(name)](sql::Transaction& db) { return rules_of(db, name); });
}

Future<> AccessCatalog::put_rule(BucketName bucket, std::string_view name, std::optional<std::string> value,
                                 std::function<void(const BucketRules&)> check) {
  return steps::write_access(database_, [bucket = std::move(bucket), name = std::string(name), value = std::move(value),
                                         check = std::move(check)](sql::Transaction& db) {
    const BucketRules rules = rules_of(db, bucket);
    if (check) check(rules);
    steps::put_setting(db, rules.bucket.id, name, value);
    if (name == kEncryptionSetting) return;
    db.update(kBuckets, rules.bucket.id, [&](BucketRow& row) { row.policy_feed = steps::advance_feed(db); });
  });
}

Future<> ObjectCatalog::set_versioning(BucketName bucket, Versioning versioning) {
  return change_bucket(database_, std::move(bucket), [versioning](sql::Transaction& db, Bucket& found) {
    require_ordinary(db, found, "versioning");
    if (found.has_object_lock && versioning != Versioning::enabled) {
      // Terraform looks for S3's own words, and otherwise cannot destroy the bucket.
      throw Error(Code::invalid_bucket_state,
                  "An Object Lock configuration is present on this bucket, so the versioning state cannot be changed.");
    }
    found.versioning = versioning;
  });
}

Future<> ObjectCatalog::set_object_lock(BucketName bucket, std::optional<DefaultRetention> retention) {
  return change_bucket(database_, std::move(bucket), [retention](sql::Transaction& db, Bucket& found) {
    require_ordinary(db, found, "object lock");
    if (found.versioning != Versioning::enabled) {
      throw Error(Code::invalid_bucket_state, "Versioning must be enabled on the bucket before object lock can be.");
    }
    found.has_object_lock = true;
    found.default_retention = retention;
  });
}

std::shared_ptr<const LifecycleRules> steps::lifecycle_of(sql::Transaction& db, const Bucket& bucket) {
  static const LifecycleRules kNone;
  if (!bucket.has_lifecycle) return {std::shared_ptr<void>(), &kNone};
  return db.memoize(number(bucket.id),
                    [&] { return decode_lifecycle(db.at(kBucketSettings, bucket.id, kLifecycleSetting).value); });
}

Future<LifecycleRules> ObjectCatalog::lifecycle(BucketName bucket) {
  return database_.read([name = std::move(bucket)](sql::Transaction& db) {
    return *steps::lifecycle_of(db, steps::find_bucket(db, name));
  });
}

Future<> ObjectCatalog::set_lifecycle(BucketName bucket, LifecycleRules rules) {
  return change_bucket(database_, std::move(bucket), [rules = std::move(rules)](sql::Transaction& db, Bucket& found) {
    found.has_lifecycle = !rules.empty();
    steps::put_setting(db, found.id, steps::kLifecycleSetting,
                       rules.empty() ? std::nullopt : std::optional(encode_lifecycle(rules)));
  });
}

}  // namespace crowfly::gateway
