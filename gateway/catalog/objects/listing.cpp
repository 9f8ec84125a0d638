#include <algorithm>

#include "gateway/catalog/objects/batch_packer.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kUsualRenderedBytes = 400;

struct ListedRow {
  sql::Bytes key;
  uint64_t size = 0;
  std::string_view etag;
  sql::Bytes checksum;
  WallTime modified_at;
  sql::Bytes attributes;
};
// The storage class is at the start of the attributes. In SQLite it costs more to cut them short than to read them.
const sql::Scan<ListedRow(layout::BucketId, sql::Bytes)> kObjectsFrom{
    {kObjects},
    sql::Sql("SELECT key, size, etag, checksum, modified_at, attributes FROM objects WHERE bucket = $1 AND key >= $2 "
             "ORDER BY key",
             "SELECT key, size, etag, checksum, modified_at, substr(attributes, 1, 40) FROM objects "
             "WHERE bucket = $1 AND key >= $2 ORDER BY key")};

struct ListedVersionRow {
  sql::Bytes key;
  Summary summary;
  sql::Bytes attributes;
  VersionId version{};
  VersionId row{};
};
// The substr() of SQLite makes NULL of an empty blob.
const std::string kListedVersions =
    "SELECT key, size, etag, checksum, modified_at, coalesce(substr(attributes, 1, 40), attributes), version, row "
    "FROM ";
const sql::Scan<ListedVersionRow(layout::BucketId, sql::Bytes, uint64_t)> kVersionsFrom{
    {kObjects, kHistory},
    steps::merge_versions({kListedVersions + "objects WHERE bucket = $1 AND key >= $2 AND (key > $2 OR row < $3)",
                           kListedVersions + "history WHERE bucket = $1 AND key {} AND row < $3",
                           kListedVersions + "history WHERE bucket = $1 AND key > $2"})};

const sql::Scan<UploadRow(layout::BucketId, sql::Bytes, std::string)> kUploadsAfter{
    {kUploads}, kUploads.select() + " WHERE bucket = $1 AND (key, id) > ($2, $3) ORDER BY key, id"};

// Scans an index from `from`, and seeks past each common prefix rather than reading the keys beneath it.
// `seek(key)` starts a query, in key order, whose rows have a `key`.
template <class Entry, class Seek, class Read>
Listing<Entry> walk(const ListQuery& query, std::string from, Seek seek, Read read) {
  Listing<Entry> listing;
  listing.entries.reserve(query.limit);
  from = std::max(from, query.prefix);
  for (bool seeking = query.limit > 0; std::exchange(seeking, false);) {
    for (auto rows = seek(from); auto row = seeking ? std::nullopt : rows.next();) {
      std::string_view key = row->key;
      if (!key.starts_with(query.prefix)) break;
      const size_t delimiter = query.delimiter.empty() ? key.npos : key.find(query.delimiter, query.prefix.size());
      if (delimiter != key.npos) {
        key = key.substr(0, delimiter + query.delimiter.size());
        from.assign(key).push_back('\xFF');  // Which UTF-8 never has.
        seeking = true;
        if (key <= query.after) continue;
      }
      if (listing.entries.size() + listing.prefixes.size() == query.limit) {
        listing.truncated = true;
        return listing;
      }
      listing.last = key;
      if (seeking) {
        listing.prefixes.emplace_back(key);
      } else {
        listing.entries.push_back(read(*row));
      }
    }
  }
  return listing;
}

}  // namespace

Future<RenderedListing> ObjectCatalog::list_objects(ListQuery query,
                                                    std::function<void(const ListedObject&, std::string&)> render) {
  return database_.read([query = std::move(query), render = std::move(render)](sql::Transaction& db) {
    const layout::BucketId bucket = steps::bucket_id(db, query.bucket);
    const auto seek = [&](const std::string& from) { return db.rows(kObjectsFrom, bucket, from); };
    std::string text;
    ListedObject object;  // Its strings' memory serves every row.
    const auto read = [&](const ListedRow& row) {
      if (text.empty()) text.reserve(query.limit * kUsualRenderedBytes);
      object.key = row.key;
      object.summary.size = row.size;
      object.summary.etag = row.etag;
      object.summary.checksum = decode_checksum(row.checksum);
      object.summary.modified_at = row.modified_at;
      object.storage_class = decode_storage_class(row.attributes);
      render(object, text);
      return std::monostate();
    };
    auto listing = walk<std::monostate>(query, query.after + '\0', seek, read);
    return RenderedListing{std::move(listing), std::move(text)};
  });
}

Future<ListedBatch> ObjectCatalog::list_batch(ListQuery query, BatchFilter filter) {
  return database_.read([query = std::move(query), filter = std::move(filter)](sql::Transaction& db) {
    BatchPacker packer(db, query.bucket, filter);
    const auto seek = [&](const std::string& from) { return packer.scan_from(from); };
    const auto read = [&packer](const BatchPacker::Row& row) {
      packer.add(row);
      return std::monostate();
    };
    auto listing = walk<std::monostate>(query, query.after + '\0', seek, read);
    ListedBatch page{packer.take()};
    page.reply.common_prefixes = std::move(listing.prefixes);
    if (listing.truncated) page.last = std::move(listing.last);
    return page;
  });
}

Future<Listing<ListedVersion>> ObjectCatalog::list_versions(ListQuery query) {
  return database_.read([query = std::move(query)](sql::Transaction& db) {
    const Bucket found = steps::find_bucket(db, query.bucket);
    const layout::BucketId bucket = found.id;
    // A row gives its place even once it is deleted. A null version that is gone does not, and ends its key: to list a
    // version twice could make a client that keeps the newest few delete them.
    auto before_row = static_cast<uint64_t>(query.after_version.value_or(kNullVersion));
    if (query.after_version == kNullVersion) {
      if (const auto null = steps::find_version(db, bucket, query.after, kNullVersion))
        before_row = number(null->object.row);
    }
    const auto seek = [&](const std::string& from) {
      return db.rows(kVersionsFrom, bucket, from, from == query.after ? before_row : INT64_MAX);
    };
    const auto newest = query.after_version ? steps::find_version(db, bucket, query.after, std::nullopt) : std::nullopt;
    std::string previous_key = newest && number(newest->object.row) >= before_row ? query.after : "";
    const auto read = [&](const ListedVersionRow& row) {
      const bool is_latest = row.key != previous_key;
      previous_key = row.key;
      return ListedVersion{ListedObject{previous_key, row.summary, std::string(decode_storage_class(row.attributes))},
                           row.version, found.versioning == Versioning::never ? kNullVersion : row.row, is_latest,
                           row.summary.etag.empty()};
    };
    return walk<ListedVersion>(query, query.after_version ? query.after : query.after + '\0', seek, read);
  });
}

Future<Listing<Upload>> ObjectCatalog::list_uploads(ListQuery query) {
  return database_.read([query = std::move(query)](sql::Transaction& db) {
    const layout::BucketId bucket = steps::bucket_id(db, query.bucket);
    const auto seek = [&](const std::string& from) {
      return db.rows(kUploadsAfter, bucket, from, from == query.after ? query.after_upload_id : std::string());
    };
    return walk<Upload>(query, query.after_upload_id.empty() ? query.after + '\0' : query.after, seek,
                        std::mem_fn(&UploadRow::upload));
  });
}

}  // namespace crowfly::gateway
