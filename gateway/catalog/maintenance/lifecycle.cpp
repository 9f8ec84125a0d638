// A pass over the buckets that have lifecycle rules, a batch at a time. Each batch reads the rules afresh, and judges
// and acts in one transaction, so nothing is removed on the strength of a rule, tag or lock that has since changed.

#include <algorithm>

#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/prefetch.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using Phase = LifecycleCursor::Stage;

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

const sql::Scan<Entry(layout::BucketId, sql::Bytes)> kObjectEntries{
    {kObjects},
    "SELECT key, row, '', version, 0, size, modified_at, parts, tags, lock FROM objects WHERE bucket = $1 AND key >= "
    "$2 "
    "ORDER BY key"};
const std::string kHistoryEntries =
    "SELECT key, row, '', version, etag = '', size, modified_at, parts, tags, lock FROM history WHERE bucket = $1 AND ";
const sql::Scan<Entry(layout::BucketId, sql::Bytes, int64_t)> kOldVersionEntries{
    {kHistory}, steps::merge_versions({kHistoryEntries + "key {} AND row <= $3", kHistoryEntries + "key > $2"})};
const sql::Scan<Entry(layout::BucketId, sql::Bytes, std::string)> kUploadEntries{
    {kUploads},
    "SELECT key, 0, id, 0, 0, 0, initiated_at, 0, '', '' FROM uploads WHERE bucket = $1 AND (key, id) >= ($2, $3) "
    "ORDER BY key, id"};
const sql::Select<uint64_t(std::string)> kCountParts{{kParts}, "SELECT count(*) FROM parts WHERE upload = $1"};
const sql::Select<WallTime(layout::BucketId, sql::Bytes, int64_t)> kNextOldVersionsTime{
    {kHistory}, "SELECT modified_at FROM history WHERE bucket = $1 AND key = $2 AND row > $3 ORDER BY row LIMIT 1"};
// The current one included.
const sql::Select<uint64_t(layout::BucketId, sql::Bytes, int64_t, uint64_t)> kCountNewerVersions{
    {kObjects, kHistory},
    "SELECT count(*) FROM (SELECT 1 FROM objects WHERE bucket = $1 AND key = $2 UNION ALL "
    "SELECT 1 FROM history WHERE bucket = $1 AND key = $2 AND row > $3 LIMIT $4) AS newer"};
const sql::Select<bool(layout::BucketId, sql::Bytes, int64_t)> kHasOlderVersion{
    {kHistory}, "SELECT 1 FROM history WHERE bucket = $1 AND key = $2 AND row < $3 LIMIT 1"};
const sql::Select<BucketRow(layout::BucketId)> kNextBucketWithRules{
    {kBuckets}, kBuckets.select() + " WHERE id >= $1 AND has_lifecycle = 1 ORDER BY id LIMIT 1"};

bool acts_in(const LifecycleRule& rule, Phase stage) {
  const bool expires = rule.expiry_days > 0 || rule.expiry_date;
  if (stage == Phase::uploads) return rule.upload_days > 0;
  return expires || (stage == Phase::history && (rule.noncurrent_days > 0 || rule.removes_lone_markers == true));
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
sql::Cursor<Entry> scan(sql::Transaction& db, const LifecycleCursor& at) {
  if (at.stage == Phase::objects) return db.rows(kObjectEntries, at.bucket, at.key);
  if (at.stage == Phase::history) return db.rows(kOldVersionEntries, at.bucket, at.key, at.row);
  return db.rows(kUploadEntries, at.bucket, at.key, at.upload_id);
}

class Batch {
 public:
  Batch(sql::Transaction& db, Bucket bucket, Phase stage, WallTime now)
      : db_(db), bucket_(std::move(bucket)), stage_(stage), now_(now), rules_(*steps::lifecycle_of(db, bucket_)) {
    std::erase_if(rules_, [stage](const LifecycleRule& rule) { return !rule.enabled || !acts_in(rule, stage); });
  }

  // Moves the cursor past what it has looked at. False at the stage's end.
  bool find_due(LifecycleCursor& at) {
    const auto prefix = next_prefix(rules_, at.key);
    if (!prefix) return false;
    if (at.key < *prefix) at = {at.bucket, at.stage, *prefix};
    size_t seen = 0;
    uint64_t parts = 0;
    for (Entry& entry : scan(db_, at)) {
      if (!entry.key.starts_with(*prefix) || seen++ == kEntriesPerBatch || parts > kPartsPerBatch) {
        at = {at.bucket, at.stage, entry.key, entry.row, entry.upload_id};
        return true;
      }
      if (!is_due(entry)) continue;
      parts += stage_ == Phase::uploads ? db_.value(kCountParts, entry.upload_id) : entry.parts;
      due_.push_back(std::move(entry));
    }
    return false;
  }

  size_t due() const { return due_.size(); }

  void remove_due() {
    for (const Entry& entry : due_) {
      if (stage_ == Phase::objects) prefetch::replacement(db_, {BucketName(bucket_.name, bucket_.id), entry.key});
    }
    db_.finish_prefetching();
    for (const Entry& entry : due_) {
      if (stage_ == Phase::objects) {
        steps::delete_current(db_, bucket_, entry.key, now_);
      } else if (stage_ == Phase::history) {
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
    if (stage_ == Phase::objects) return has_expired(entry);
    if (stage_ == Phase::uploads) return has_come(upload_expiry(rules_, entry.key, entry.made_at));
    if (!entry.lock.allows_deletion(now_, /*bypass_governance=*/false)) return false;
    const auto superseded_at = successor_time(entry);
    return superseded_at ? is_due_as_noncurrent(entry, *superseded_at) : is_due_as_current_marker(entry);
  }

  std::optional<WallTime> successor_time(const Entry& entry) {
    if (const auto old = db_.first(kNextOldVersionsTime, bucket_.id, entry.key, entry.row)) return old;
    const auto current = steps::find_current(db_, bucket_.id, entry.key);
    return current ? std::optional(current->object.summary.modified_at) : std::nullopt;
  }

  bool is_due_as_noncurrent(const Entry& entry, WallTime superseded_at) {
    std::optional<uint32_t> kept;
    for (const LifecycleRule& rule : rules_) {
      if (rule.noncurrent_days == 0 || !rule.covers(entry.key, entry.size, entry.tags)) continue;
      if (days_after(superseded_at, rule.noncurrent_days) > now_) continue;
      kept = std::min(kept.value_or(UINT32_MAX), rule.noncurrent_kept);
    }
    return kept && (*kept == 0 || db_.value(kCountNewerVersions, bucket_.id, entry.key, entry.row, *kept + 1) > *kept);
  }

  // Only one that hides nothing goes.
  bool is_due_as_current_marker(const Entry& entry) {
    const auto removes_it = [&](const LifecycleRule& rule) {
      return rule.removes_lone_markers == true && rule.covers(entry.key, 0, {});
    };
    return entry.is_marker && (has_expired(entry) || std::any_of(rules_.begin(), rules_.end(), removes_it)) &&
           !db_.value(kHasOlderVersion, bucket_.id, entry.key, entry.row);
  }

  sql::Transaction& db_;
  const Bucket bucket_;
  const Phase stage_;
  const WallTime now_;
  LifecycleRules rules_;
  std::vector<Entry> due_;
};

LifecycleProgress run_batch(sql::Transaction& db, LifecycleCursor at, WallTime now, bool removes) {
  const auto row = db.first(kNextBucketWithRules, at.bucket);
  if (!row) return {};
  if (row->bucket.id != at.bucket) at = {row->bucket.id};
  Batch batch(db, row->bucket, at.stage, now);
  if (!batch.find_due(at)) {
    at = at.stage == Phase::uploads
             ? LifecycleCursor{layout::BucketId{number(at.bucket) + 1}}
             : LifecycleCursor{at.bucket, at.stage == Phase::objects ? Phase::history : Phase::uploads};
  }
  if (removes) batch.remove_due();
  return {std::move(at), batch.due()};
}

}  // namespace

Future<LifecycleProgress> MaintenanceCatalog::survey_lifecycle(LifecycleCursor from, WallTime now) {
  return database_.read(
      [from = std::move(from), now](sql::Transaction& db) { return run_batch(db, from, now, /*removes=*/false); });
}

Future<LifecycleProgress> MaintenanceCatalog::apply_lifecycle(LifecycleCursor from, WallTime now) {
  return database_.write(
      [from = std::move(from), now](sql::Transaction& db) { return run_batch(db, from, now, /*removes=*/true); });
}

}  // namespace crowfly::gateway
