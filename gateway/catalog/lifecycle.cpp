// A pass over the buckets that have lifecycle rules, a batch at a time. Each batch reads the rules afresh, and judges
// and acts in one transaction, so nothing is removed on the strength of a rule, tag or lock that has since changed.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"
#include "gateway/catalog/version_merge.h"

namespace crowfly::gateway {
namespace {

using Stage = LifecycleCursor::Stage;

constexpr size_t kEntriesPerBatch = 500;
constexpr uint64_t kPartsPerBatch = 2'000;  // A batch ends with the entry that takes it past this.

// A version or an upload.
struct Entry {
  std::string key;
  int64_t row = 0;
  std::string upload_id;
  VersionId version{};
  bool is_marker = false;
  uint64_t size = 0;
  WallTime made_at;
  uint64_t parts = 0;
  Fields tags;
  Lock lock;
};

bool acts_in(const LifecycleRule& rule, Stage stage) {
  const bool expires = rule.expiry_days > 0 || rule.expiry_date;
  if (stage == Stage::uploads) return rule.upload_days > 0;
  return expires || (stage == Stage::history && (rule.noncurrent_days > 0 || rule.removes_lone_markers == true));
}

// The first of the rules' prefixes with keys from `key` on. The shortest sorts first, and so takes in the others.
std::optional<std::string> next_prefix(const LifecycleRules& rules, const std::string& key) {
  std::optional<std::string> first;
  for (const LifecycleRule& rule : rules) {
    const std::string prefix = rule.prefix.value_or("");
    if ((key.starts_with(prefix) || key < prefix) && (!first || prefix < *first)) first = prefix;
  }
  return first;
}

// From the cursor on, itself included.
sql::Query scan(sql::Connection& db, const LifecycleCursor& at) {
  const sql::Bytes key{at.key};
  if (at.stage == Stage::objects) {
    return db.scan(
        "SELECT key, row, '', version, 0, size, modified_at, parts, tags, lock FROM objects "
        "WHERE bucket = ? AND key >= ? ORDER BY key",
        at.bucket, key);
  }
  if (at.stage == Stage::history) {
    static const VersionMerge kHistory(
        {"SELECT key, row, '', version, etag = '', size, modified_at, parts, tags, lock FROM history WHERE bucket = ?1 "
         "AND key = ?2 AND row <= ?3",
         "SELECT key, row, '', version, etag = '', size, modified_at, parts, tags, lock FROM history WHERE bucket = ?1 "
         "AND key > ?2"});
    return db.scan(kHistory.text_for(db), at.bucket, key, at.row);
  }
  return db.scan(
      "SELECT key, 0, id, 0, 0, 0, initiated_at, 0, x'', x'' FROM uploads WHERE bucket = ? AND (key, id) >= (?, ?) "
      "ORDER BY key, id",
      at.bucket, key, at.upload_id);
}

Entry entry_at(const sql::Query& row) {
  return {row.string(0), row.number<int64_t>(1), row.string(2), row.number<VersionId>(3),   row.number<bool>(4),
          row.number(5), time_at(row, 6),        row.number(7), decode_fields(row.view(8)), decode_lock(row.view(9))};
}

class Batch {
 public:
  Batch(sql::Connection& db, Bucket bucket, Stage stage, WallTime now)
      : db_(db), bucket_(std::move(bucket)), stage_(stage), now_(now), rules_(steps::lifecycle_of(db, bucket_)) {
    std::erase_if(rules_, [stage](const LifecycleRule& rule) { return !rule.enabled || !acts_in(rule, stage); });
  }

  // Moves the cursor past what it has looked at. False at the stage's end.
  bool find_due(LifecycleCursor& at) {
    const auto prefix = next_prefix(rules_, at.key);
    if (!prefix) return false;
    if (at.key < *prefix) at = {at.bucket, at.stage, *prefix};
    size_t seen = 0;
    uint64_t parts = 0;
    for (auto row = scan(db_, at); row.next(); ++seen) {
      Entry entry = entry_at(row);
      if (!entry.key.starts_with(*prefix) || seen == kEntriesPerBatch || parts > kPartsPerBatch) {
        at = {at.bucket, at.stage, entry.key, entry.row, entry.upload_id};
        return true;
      }
      if (!is_due(entry)) continue;
      parts += stage_ == Stage::uploads ? db_.number("SELECT count(*) FROM parts WHERE upload = ?", entry.upload_id)
                                        : entry.parts;
      due_.push_back(std::move(entry));
    }
    return false;
  }

  size_t due() const { return due_.size(); }

  void remove_due() {
    for (const Entry& entry : due_) {
      if (stage_ == Stage::objects) {
        steps::delete_current(db_, bucket_, entry.key, now_);
      } else if (stage_ == Stage::history) {
        const auto version = steps::find_version(db_, bucket_.id, entry.key, entry.version);
        steps::delete_version(db_, bucket_.id, entry.key, version.value());
      } else {
        steps::drop_upload(db_, bucket_.id, entry.key, entry.upload_id);
      }
    }
  }

 private:
  bool has_come(const std::optional<Expiry>& expiry) const { return expiry && expiry->at <= now_; }

  bool has_expired(const Entry& entry) const {
    return has_come(object_expiry(rules_, entry.key, entry.size, entry.tags, entry.made_at));
  }

  bool is_due(const Entry& entry) {
    if (stage_ == Stage::objects) return has_expired(entry);
    if (stage_ == Stage::uploads) return has_come(upload_expiry(rules_, entry.key, entry.made_at));
    if (!entry.lock.allows_deletion(now_, /*bypass_governance=*/false)) return false;
    const auto superseded_at = successor_time(entry);
    return superseded_at ? is_due_as_noncurrent(entry, *superseded_at) : is_due_as_current_marker(entry);
  }

  std::optional<WallTime> successor_time(const Entry& entry) {
    auto old =
        db_.query("SELECT modified_at FROM history WHERE bucket = ? AND key = ? AND row > ? ORDER BY row LIMIT 1",
                  bucket_.id, sql::Bytes{entry.key}, entry.row);
    if (old.next()) return time_at(old, 0);
    auto current =
        db_.query("SELECT modified_at FROM objects WHERE bucket = ? AND key = ?", bucket_.id, sql::Bytes{entry.key});
    return current.next() ? std::optional(time_at(current, 0)) : std::nullopt;
  }

  // The current one included.
  bool has_newer_versions(const Entry& entry, uint64_t least) {
    return db_.number(
               "SELECT count(*) FROM (SELECT 1 FROM objects WHERE bucket = ?1 AND key = ?2 UNION ALL "
               "SELECT 1 FROM history WHERE bucket = ?1 AND key = ?2 AND row > ?3 LIMIT ?4) AS newer",
               bucket_.id, sql::Bytes{entry.key}, entry.row, least) == least;
  }

  bool is_due_as_noncurrent(const Entry& entry, WallTime superseded_at) {
    std::optional<uint32_t> kept;
    for (const LifecycleRule& rule : rules_) {
      if (rule.noncurrent_days == 0 || !rule.covers(entry.key, entry.size, entry.tags)) continue;
      if (days_after(superseded_at, rule.noncurrent_days) > now_) continue;
      kept = std::min(kept.value_or(UINT32_MAX), rule.noncurrent_kept);
    }
    return kept && (*kept == 0 || has_newer_versions(entry, *kept + 1));
  }

  // Only one that hides nothing goes.
  bool is_due_as_current_marker(const Entry& entry) {
    const auto removes_it = [&](const LifecycleRule& rule) {
      return rule.removes_lone_markers == true && rule.covers(entry.key, 0, {});
    };
    return entry.is_marker && (has_expired(entry) || std::any_of(rules_.begin(), rules_.end(), removes_it)) &&
           db_.number("SELECT 1 FROM history WHERE bucket = ? AND key = ? AND row < ? LIMIT 1", bucket_.id,
                      sql::Bytes{entry.key}, entry.row) == 0;
  }

  sql::Connection& db_;
  const Bucket bucket_;
  const Stage stage_;
  const WallTime now_;
  LifecycleRules rules_;
  std::vector<Entry> due_;
};

std::optional<Bucket> next_bucket(sql::Connection& db, layout::BucketId from) {
  auto row = db.query("SELECT name FROM buckets WHERE id >= ? AND has_lifecycle = 1 ORDER BY id LIMIT 1", from);
  return row.next() ? std::optional(steps::find_bucket(db, row.string(0))) : std::nullopt;
}

LifecycleProgress run_batch(sql::Connection& db, LifecycleCursor at, WallTime now, bool removes) {
  const auto bucket = next_bucket(db, at.bucket);
  if (!bucket) return {};
  if (bucket->id != at.bucket) at = {bucket->id};
  Batch batch(db, *bucket, at.stage, now);
  if (!batch.find_due(at)) {
    at = at.stage == Stage::uploads
             ? LifecycleCursor{layout::BucketId{number(at.bucket) + 1}}
             : LifecycleCursor{at.bucket, at.stage == Stage::objects ? Stage::history : Stage::uploads};
  }
  if (removes) batch.remove_due();
  return {std::move(at), batch.due()};
}

}  // namespace

Future<LifecycleProgress> MaintenanceCatalog::survey_lifecycle(LifecycleCursor from, WallTime now) {
  return database_.read(
      [from = std::move(from), now](sql::Connection& db) { return run_batch(db, from, now, /*removes=*/false); });
}

Future<LifecycleProgress> MaintenanceCatalog::apply_lifecycle(LifecycleCursor from, WallTime now) {
  return database_.write_routine(
      [from = std::move(from), now](sql::Connection& db) { return run_batch(db, from, now, /*removes=*/true); });
}

}  // namespace crowfly::gateway
