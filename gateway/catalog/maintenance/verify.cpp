#include "gateway/catalog/maintenance/verify.h"

#include <algorithm>
#include <set>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/steps.h"
#include "layout/error.h"

namespace crowfly::gateway {
namespace {

using layout::FormatError;

struct StoredMetadata {
  Fields attributes;
  Fields tags;
  sql::Bytes lock;
  sql::Bytes encryption;
};

struct StoredVersion {
  uint64_t row = 0;
  uint64_t size = 0;
  layout::BucketId bucket{};
  sql::Bytes key;
  std::optional<ObjectChecksum> checksum;
  StoredMetadata metadata;
};

using RowAndBytes = std::pair<uint64_t, uint64_t>;

const std::string kStoredVersions = "SELECT row, size, bucket, key, checksum, attributes, tags, lock, encryption FROM ";
const sql::Scan<StoredVersion()> kEveryObject{{kObjects}, kStoredVersions + "objects"};
const sql::Scan<StoredVersion()> kEveryOldVersion{{kHistory}, kStoredVersions + "history"};
const sql::Scan<layout::BucketId()> kEveryBucket{{kBuckets}, "SELECT id FROM buckets"};
const sql::Scan<RowAndBytes()> kEveryPart{{kParts}, "SELECT row, size FROM parts"};
const sql::Scan<RowAndBytes()> kEveryPiece{{kPieces}, "SELECT row, length FROM pieces"};
const sql::Scan<StoredMetadata()> kEveryUpload{{kUploads}, "SELECT attributes, tags, lock, encryption FROM uploads"};
const sql::Scan<sql::Bytes()> kEverySetting{{kBucketSettings}, "SELECT value FROM bucket_settings"};
const sql::Scan<sql::Bytes()> kEveryKeysPolicy{{kAccessKeys}, "SELECT policy FROM access_keys"};

void require_not_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(Code::service_unavailable, "The check of the catalog was cut short.");
}

// SQLite keeps the end of a long row in a page of its own, and cannot tell if that was zeroed. Zeroes decode as empty
// names and unset flags, which are never stored.
void verify_metadata(const StoredMetadata& metadata) {
  const auto is_nameless = [](const auto& field) { return field.first.empty(); };
  if (std::ranges::any_of(metadata.attributes, is_nameless) || std::ranges::any_of(metadata.tags, is_nameless) ||
      decode_lock(metadata.lock).is_set() == metadata.lock.empty() ||
      decode_encryption(metadata.encryption).is_on() == metadata.encryption.empty()) {
    throw FormatError("an object's metadata has been zeroed");
  }
}

// The JSON parser stops at a NUL, so a client may have stored some after the end of a policy.
void verify_document(std::string_view text) {
  const size_t zeroes = text.find(std::string(64, '\0'));
  if (zeroes == std::string_view::npos) return;
  const std::string_view before = text.substr(0, text.find('\0'));
  if (before.substr(0, before.find_last_not_of(" \t\r\n") + 1).ends_with('}')) return;
  throw FormatError("a policy or a bucket's setting has been zeroed");
}

// Summed over objects and parts, and over their pieces, this comes to the same.
uint64_t weight_of(const RowAndBytes& some) { return (2 * some.first + 1) * some.second; }

void verify_objects(sql::Transaction& db, const std::stop_token& stop) {
  const auto for_each_row = [&](const auto& query, const auto& visit) {
    for (const auto& row : db.rows(query)) {
      visit(row);
      require_not_stopped(stop);
    }
  };
  std::set<layout::BucketId> buckets;
  for_each_row(kEveryBucket, [&](layout::BucketId bucket) { buckets.insert(bucket); });
  uint64_t balance = 0;
  const auto visit_version = [&](const StoredVersion& version) {
    balance += weight_of({version.row, version.size});
    if (!buckets.contains(version.bucket)) throw FormatError("an object's bucket is missing");
    if (version.key.find('\0') != std::string_view::npos) throw FormatError("an object's key has been zeroed");
    verify_metadata(version.metadata);
  };
  for_each_row(kEveryObject, visit_version);
  for_each_row(kEveryOldVersion, visit_version);
  for_each_row(kEveryPart, [&](const RowAndBytes& part) { balance += weight_of(part); });
  for_each_row(kEveryPiece, [&](const RowAndBytes& piece) { balance -= weight_of(piece); });
  if (balance != 0) throw FormatError("the objects and their pieces do not match");

  for_each_row(kEveryUpload, verify_metadata);
  for_each_row(kEverySetting, verify_document);
  for_each_row(kEveryKeysPolicy, verify_document);
}

}  // namespace

void verify_rows(sql::Transaction& db, const std::stop_token& stop) try {
  require_not_stopped(stop);
  if (!db.get(kCluster)) throw FormatError("the cluster's row is missing");
  steps::cluster(db);
  verify_objects(db, stop);
} catch (const FormatError& error) {
  throw db.damage(error.what());
}

void verify_rules(sql::Transaction& db, const std::stop_token& stop) {
  for (protocol::CheckRequest request;; require_not_stopped(stop)) {
    const protocol::CheckReply page = steps::check(db, request);
    if (!page.problems.empty()) throw db.damage(page.problems.front());
    if (!page.truncated) return;
    request.cursor = page.cursor;
  }
}

void MaintenanceCatalog::verify(const std::stop_token& stop) try {
  database_.verify(stop, [&](sql::Transaction& db) { verify_rows(db, stop); });
} catch (const CatalogDamaged& found) {
  database_.note_damage(found);
  throw;
}

}  // namespace crowfly::gateway
