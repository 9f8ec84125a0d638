// Finding a device's latest writes, and recording that it may have lost some.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "layout/crc.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

// Several, since writes are not committed in just the order in which they reach a device.
constexpr size_t kBlobsPerDevice = 8;

// Blocks that were never written would pass for it, so finding it there proves nothing.
bool is_all_zeroes(const layout::Segment& segment, size_t shard) {
  static const std::vector<std::byte> kZeroes(layout::kStripeUnitBytes);
  uint64_t left = segment.shard_bytes(shard);
  for (const uint32_t checksum : segment.shards[shard].checksums) {
    const uint64_t bytes = std::min<uint64_t>(left, segment.chunk_bytes);
    if (checksum != layout::crc32c(std::span(kZeroes).first(bytes))) return false;
    left -= bytes;
  }
  return left == 0;
}

// Takes the first blobs on each device from rows of ids and placements. True if it read every row.
bool gather(sql::Query&& row, const LatestSearch& search, LatestBlobs& latest) {
  struct Wanted {
    size_t blobs = kBlobsPerDevice;
    size_t zeroes = 1;
  };
  std::map<layout::DeviceId, Wanted> wanted;
  for (const layout::DeviceId device : search.devices) wanted.try_emplace(device);
  WallTime newest;
  for (size_t rows = 0; row.next(); ++rows) {
    const auto blob = row.id<layout::BlobId>(0);
    newest = std::max(newest, time_of(blob));
    if (wanted.empty() || (rows >= search.rows && time_of(blob) + search.reach <= newest)) return false;
    for (const layout::Segment& segment : layout::decode_placement(row.view(1))) {
      for (size_t shard = 0; shard < segment.shards.size(); ++shard) {
        const auto its = wanted.find(segment.shards[shard].extent.device);
        if (its == wanted.end()) continue;
        std::vector<layout::BlobId>& found = latest.by_device[its->first];
        size_t& left = is_all_zeroes(segment, shard) ? its->second.zeroes : its->second.blobs;
        if (left == 0 || (!found.empty() && found.back() == blob)) continue;
        found.push_back(blob);
        --left;
        if (its->second.blobs == 0) wanted.erase(its);
      }
    }
  }
  return true;
}

}  // namespace

// No one order has them all: a client's blob has its id from the start of its upload, and repair keeps a blob's id.
Future<LatestBlobs> MaintenanceCatalog::latest_blobs(LatestSearch search) {
  return database_.read([search = std::move(search)](sql::Connection& db) {
    LatestBlobs latest;
    latest.is_exhaustive = gather(db.scan("SELECT id, placement FROM blobs ORDER BY id DESC"), search, latest);
    gather(db.scan("SELECT id, placement FROM (SELECT id AS blob, ended_at FROM reservations WHERE quarantined = 0 AND "
                   "ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT ?) AS newest CROSS JOIN blobs ON id = blob "
                   "ORDER BY ended_at DESC",
                   search.rows),
           search, latest);
    gather(db.scan("SELECT id, placement FROM (SELECT ticket, blob FROM retirements ORDER BY ticket DESC LIMIT ?) AS "
                   "newest CROSS JOIN blobs ON id = blob ORDER BY ticket DESC",
                   search.rows),
           search, latest);
    return latest;
  });
}

Future<> MaintenanceCatalog::mark_unverified(layout::DeviceId device) {
  return database_.write(
      [device](sql::Connection& db) { db.run("UPDATE devices SET unverified = unverified + 1 WHERE id = ?", device); });
}

Future<> MaintenanceCatalog::mark_verified(layout::DeviceId device, uint64_t unverified) {
  return database_.write([=](sql::Connection& db) {
    db.run("UPDATE devices SET unverified = 0 WHERE id = ? AND unverified = ?", device, unverified);
  });
}

}  // namespace crowfly::gateway
