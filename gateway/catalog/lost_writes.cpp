// Finding a device's latest writes, and recording that it may have lost some.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

// Several, since writes are not committed in just the order in which they reach a device.
constexpr size_t kBlobsPerDevice = 8;
constexpr size_t kRowsSearched = 4'096;

// Takes the first blobs on each device from rows of ids and placements. True if it read every row.
bool gather(sql::Query&& row, std::chrono::milliseconds reach, LatestBlobs& latest) {
  std::map<layout::DeviceId, size_t> wanted;
  for (const auto& [device, blobs] : latest.by_device) wanted[device] = kBlobsPerDevice;
  WallTime newest;
  for (size_t rows = 0; row.next(); ++rows) {
    const auto blob = row.id<layout::BlobId>(0);
    newest = std::max(newest, time_of(blob));
    if (wanted.empty() || (rows >= kRowsSearched && time_of(blob) + reach <= newest)) return false;
    for (const layout::Segment& segment : layout::decode_placement(row.view(1))) {
      for (const layout::Shard& shard : segment.shards) {
        const auto left = wanted.find(shard.extent.device);
        if (left == wanted.end()) continue;
        std::vector<layout::BlobId>& found = latest.by_device[left->first];
        if (!found.empty() && found.back() == blob) continue;
        found.push_back(blob);
        if (--left->second == 0) wanted.erase(left);
      }
    }
  }
  return true;
}

}  // namespace

// No one order has them all: a client's blob has its id from the start of its upload, a copy gives an old blob a new
// row, and repair changes neither.
Future<LatestBlobs> Catalog::latest_blobs(std::set<layout::DeviceId> devices, std::chrono::milliseconds reach) {
  return database_->read([devices = std::move(devices), reach](sql::Connection& db) {
    LatestBlobs latest;
    for (const layout::DeviceId device : devices) latest.by_device.try_emplace(device);
    latest.is_exhaustive = gather(db.scan("SELECT id, placement FROM blobs ORDER BY id DESC"), reach, latest);
    gather(db.scan("SELECT id, placement FROM (SELECT row, object_end, blob FROM pieces ORDER BY row DESC, object_end "
                   "DESC LIMIT ?) AS newest CROSS JOIN blobs ON id = blob ORDER BY row DESC, object_end DESC",
                   kRowsSearched),
           {}, latest);
    gather(db.scan("SELECT id, placement FROM (SELECT ticket, blob FROM retirements ORDER BY ticket DESC LIMIT ?) AS "
                   "newest CROSS JOIN blobs ON id = blob ORDER BY ticket DESC",
                   kRowsSearched),
           {}, latest);
    return latest;
  });
}

Future<> Catalog::mark_unverified(layout::DeviceId device) {
  return database_->write(
      [device](sql::Connection& db) { db.run("UPDATE devices SET unverified = unverified + 1 WHERE id = ?", device); });
}

Future<> Catalog::mark_verified(layout::DeviceId device, uint64_t unverified) {
  return database_->write([=](sql::Connection& db) {
    db.run("UPDATE devices SET unverified = 0 WHERE id = ? AND unverified = ?", device, unverified);
  });
}

}  // namespace crowfly::gateway
