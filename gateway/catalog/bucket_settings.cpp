#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

BucketRules rules_of(sql::Connection& db, const BucketName& name) {
  BucketRules rules{steps::find_bucket(db, name)};
  const layout::BucketId id = rules.bucket.id;
  rules.owner = steps::lineage_of(db, rules.bucket.tenant);
  rules.quota_bytes = db.number("SELECT quota_bytes FROM buckets WHERE id = ?", id);
  rules.policy_feed = db.number("SELECT policy_feed FROM buckets WHERE id = ?", id);
  rules.policy = steps::get_setting(db, id, kPolicySetting);
  rules.public_access = steps::get_setting(db, id, kPublicAccessSetting);
  rules.encryption = steps::get_setting(db, id, kEncryptionSetting);
  return rules;
}

}  // namespace

std::optional<std::string> steps::get_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name) {
  auto row = db.query("SELECT value FROM bucket_settings WHERE bucket = ? AND name = ?", bucket, name);
  return row.next() ? std::optional(row.string(0)) : std::nullopt;
}

void steps::put_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name,
                        const std::optional<std::string>& value) {
  if (value) {
    db.run(
        "INSERT INTO bucket_settings (bucket, name, value) VALUES (?1, ?2, ?3) ON CONFLICT (bucket, name) DO UPDATE "
        "SET value = ?3",
        bucket, name, sql::Bytes{*value});
  } else {
    db.run("DELETE FROM bucket_settings WHERE bucket = ? AND name = ?", bucket, name);
  }
}

Future<std::optional<std::string>> ObjectCatalog::get_setting(BucketName bucket, std::string name) {
  return database_.read([bucket = std::move(bucket), name = std::move(name)](sql::Connection& db) {
    return steps::get_setting(db, steps::bucket_id(db, bucket), name);
  });
}

Future<> ObjectCatalog::put_setting(BucketName bucket, std::string name, std::optional<std::string> value) {
  return database_.write(
      [bucket = std::move(bucket), name = std::move(name), value = std::move(value)](sql::Connection& db) {
        steps::put_setting(db, steps::bucket_id(db, bucket), name, value);
      });
}

Future<BucketRules> AccessCatalog::bucket_rules(BucketName name) {
  return database_.look_up([name = std::move(name)](sql::Connection& db) { return rules_of(db, name); });
}

Future<> AccessCatalog::put_rule(BucketName bucket, std::string_view name, std::optional<std::string> value,
                                 std::function<void(const BucketRules&)> check) {
  return database_.write_access([bucket = std::move(bucket), name = std::string(name), value = std::move(value),
                                 check = std::move(check)](sql::Connection& db) {
    const BucketRules rules = rules_of(db, bucket);
    if (check) check(rules);
    steps::put_setting(db, rules.bucket.id, name, value);
    if (name == kEncryptionSetting) return;
    db.run("UPDATE buckets SET policy_feed = ? WHERE id = ?", steps::advance_feed(db), rules.bucket.id);
  });
}

Future<> ObjectCatalog::set_versioning(BucketName bucket, Versioning versioning) {
  return database_.write([name = std::move(bucket), versioning](sql::Connection& db) {
    const Bucket found = steps::find_bucket(db, name);
    if (found.has_object_lock && versioning != Versioning::enabled) {
      throw Error(Code::invalid_bucket_state, "The bucket has object lock, so its versioning cannot be suspended.");
    }
    db.run("UPDATE buckets SET versioning = ? WHERE id = ?", versioning, found.id);
  });
}

Future<> ObjectCatalog::set_object_lock(BucketName bucket, std::optional<DefaultRetention> retention) {
  return database_.write([name = std::move(bucket), retention](sql::Connection& db) {
    const Bucket found = steps::find_bucket(db, name);
    if (found.versioning != Versioning::enabled) {
      throw Error(Code::invalid_bucket_state, "Versioning must be enabled on the bucket before object lock can be.");
    }
    db.run("UPDATE buckets SET object_lock = 1, default_retention = ? WHERE id = ?",
           sql::Bytes{encode_default_retention(retention)}, found.id);
  });
}

LifecycleRules steps::lifecycle_of(sql::Connection& db, const Bucket& bucket) {
  if (!bucket.has_lifecycle) return {};
  return db.memo().recall(bucket.name,
                          [&] { return decode_lifecycle(get_setting(db, bucket.id, kLifecycleSetting).value()); });
}

Future<LifecycleRules> ObjectCatalog::lifecycle(BucketName bucket) {
  return database_.read([name = std::move(bucket)](sql::Connection& db) {
    return steps::lifecycle_of(db, steps::find_bucket(db, name));
  });
}

Future<> ObjectCatalog::set_lifecycle(BucketName bucket, LifecycleRules rules) {
  return database_.write([name = std::move(bucket), rules = std::move(rules)](sql::Connection& db) {
    const layout::BucketId id = steps::bucket_id(db, name);
    steps::put_setting(db, id, steps::kLifecycleSetting,
                       rules.empty() ? std::nullopt : std::optional(encode_lifecycle(rules)));
    db.run("UPDATE buckets SET has_lifecycle = ? WHERE id = ?", !rules.empty(), id);
  });
}

}  // namespace crowfly::gateway
