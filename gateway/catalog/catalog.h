#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "gateway/catalog/access/access_catalog.h"
#include "gateway/catalog/caches/cache_catalog.h"
#include "gateway/catalog/changes/feed.h"
#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/journal/journal_catalog.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/objects/object_catalog.h"
#include "gateway/catalog/space/space_catalog.h"

namespace crowfly::gateway {

// The map from keys to blocks, and of all space. Each call is one whole operation: it happens entirely or not at all,
// and a change is durable before its future is ready. No call blocks. Refusals are thrown as Error.
//
// It keeps these true:
//  1. The extents of a device, each in one state, partition it between its labels.
//  2. A blob's reference count is the number of pieces that name it, and never rises from zero.
//  3. Blocks go from live to free only by way of a retirement, whose ticket is never reused.
//  4. Blocks that a recorded controller may still write go to quarantine, never to free.
//  5. Whatever changes what a key or a version resolves to appends the old row to the feed.
//  6. No version is deleted while its lock forbids that.
//  7. A blob that has less redundancy than a bucket which uses it is among the repairs, or the bucket is `raised`.
//  8. A blob lies in the pool of every bucket that uses it.
//  9. No operation raises a count of usage past its quota, or past its cache's size.
// 10. Each object and part of a cache bucket has a cache entry, and nothing else has one. Only those are evicted.
class Catalog {
 public:
  // Creates or migrates the file. Throws std::runtime_error.
  Catalog(const std::filesystem::path& file, size_t reader_threads);
  Catalog(const DatabaseUrl& url, size_t reader_threads);  // Likewise, in PostgreSQL.
  ~Catalog();

  bool has_failed_to_sync() const;
  // Empty until damage is found, and then its cause and the remedy. Every write is refused from then on.
  std::string damage() const;
  bool has_damaged_rights() const;     // The keys and policies that it gives may not be those that were stored.
  std::string reason_to_stop() const;  // If there is one, every call is refused from now on.

  // With its log, if a crash left one. It blocks.
  static void copy_file(const std::filesystem::path& from, const std::filesystem::path& to);
  static void copy_file(const std::filesystem::path& from,
                        const DatabaseUrl& to);  // No gateway may have served from it.
  // Refuses writes meanwhile, and everything once it has, or may have, succeeded. It blocks, and throws
  // std::runtime_error.
  MovedCatalog move_to(const DatabaseUrl& url);

  bool is_outside_folder() const { return has_successors(); }
  std::string remedy_if_stale() const;  // What an operator should do depends on the database.
  // Whether others will release what this gateway still holds when it stops.
  bool has_successors() const;

 private:
  std::mutex moving_;
  RecentUses uses_;  // Operations refer to it, so it outlives their threads.
  std::unique_ptr<Database> database_;

 public:
  ObjectCatalog objects{*database_, uses_};
  SpaceCatalog space{*database_, uses_};
  CacheCatalog caches{*database_, uses_};
  AccessCatalog access{*database_};
  ClusterCatalog cluster{*database_};
  MaintenanceCatalog maintenance{*database_};
  JournalCatalog journal{*database_};
  Feed feed{*database_};
};

}  // namespace crowfly::gateway
