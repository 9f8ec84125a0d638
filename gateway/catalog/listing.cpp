#include <algorithm>

#include "gateway/catalog/batch_packer.h"
#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"
#include "gateway/catalog/version_merge.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kUsualRenderedBytes = 400;

// Scans an index from `from`, and seeks past each common prefix rather than reading the keys beneath it.
// `seek(key)` starts a query, in key order, whose first column is the key.
template <class Entry, class Seek, class Read>
Listing<Entry> walk(const ListQuery& query, std::string from, Seek seek, Read read) {
  Listing<Entry> listing;
  listing.entries.reserve(query.limit);
  from = std::max(from, query.prefix);
  for (bool seeking = query.limit > 0; std::exchange(seeking, false);) {
    for (auto row = seek(from); !seeking && row.next();) {
      std::string_view key = row.view(0);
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
        listing.entries.push_back(read(row));
      }
    }
  }
  return listing;
}

}  // namespace

Future<RenderedListing> ObjectCatalog::list_objects(ListQuery query,
                                                    std::function<void(const ListedObject&, std::string&)> render) {
  return database_.read([query = std::move(query), render = std::move(render)](sql::Connection& db) {
    const layout::BucketId bucket = steps::bucket_id(db, query.bucket);
    const auto seek = [&](const std::string& from) {
      return db.scan(
          "SELECT key, size, etag, modified_at, checksum FROM objects WHERE bucket = ? AND key >= ? ORDER BY key",
          bucket, sql::Bytes{from});
    };
    std::string text;
    ListedObject object;  // Its key's memory serves every row.
    const auto read = [&](const sql::Query& row) {
      if (text.empty()) text.reserve(query.limit * kUsualRenderedBytes);
      object.key = row.view(0);
      object.summary = summary_at(row, 1);
      render(object, text);
      return std::monostate();
    };
    auto listing = walk<std::monostate>(query, query.after + '\0', seek, read);
    return RenderedListing{std::move(listing), std::move(text)};
  });
}

Future<ListedBatch> ObjectCatalog::list_batch(ListQuery query, BatchFilter filter) {
  return database_.read([query = std::move(query), filter = std::move(filter)](sql::Connection& db) {
    BatchPacker packer(db, query.bucket, filter);
    const auto seek = [&](const std::string& from) { return packer.scan_from(from); };
    const auto read = [&packer](const sql::Query& row) {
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
  return database_.read([query = std::move(query)](sql::Connection& db) {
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
      static const VersionMerge kVersions(
          {"SELECT key, size, etag, modified_at, checksum, version, row FROM objects WHERE bucket = ?1 AND key >= ?2 "
           "AND (key > ?2 OR row < ?3)",
           "SELECT key, size, etag, modified_at, checksum, version, row FROM history WHERE bucket = ?1 AND key = ?2 "
           "AND row < ?3",
           "SELECT key, size, etag, modified_at, checksum, version, row FROM history WHERE bucket = ?1 AND key > ?2"});
      return db.scan(kVersions.text_for(db), bucket, sql::Bytes{from}, from == query.after ? before_row : INT64_MAX);
    };
    const auto newest = query.after_version ? steps::find_version(db, bucket, query.after, std::nullopt) : std::nullopt;
    std::string previous_key = newest && number(newest->object.row) >= before_row ? query.after : "";
    const auto read = [&](const sql::Query& row) {
      const bool is_latest = row.view(0) != previous_key;
      previous_key = row.view(0);
      return ListedVersion{ListedObject{previous_key, summary_at(row, 1)}, row.number<VersionId>(5),
                           found.versioning == Versioning::never ? kNullVersion : row.number<VersionId>(6), is_latest,
                           row.view(2).empty()};
    };
    return walk<ListedVersion>(query, query.after_version ? query.after : query.after + '\0', seek, read);
  });
}

Future<Listing<Upload>> ObjectCatalog::list_uploads(ListQuery query) {
  return database_.read([query = std::move(query)](sql::Connection& db) {
    const layout::BucketId bucket = steps::bucket_id(db, query.bucket);
    const auto seek = [&](const std::string& from) {
      return db.scan(
          "SELECT key, id, initiated_at, algorithm, composite FROM uploads WHERE bucket = ? AND (key, id) > (?, ?) "
          "ORDER BY key, id",
          bucket, sql::Bytes{from}, from == query.after ? query.after_upload_id : std::string());
    };
    return walk<Upload>(query, query.after_upload_id.empty() ? query.after + '\0' : query.after, seek, upload_at);
  });
}

}  // namespace crowfly::gateway
