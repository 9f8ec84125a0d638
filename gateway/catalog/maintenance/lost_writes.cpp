// Finding a device's latest writes, and recording that it may have lost some.

#include <algorithm>

#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/steps.h"
#include "layout/crc.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

// Several, since writes are not committed in just the order in which they reach a device.
constexpr size_t kBlobsPerDevice = 8;

using PlacedBlob = std::pair<layout::BlobId, sql::Bytes>;

const sql::Scan<PlacedBlob()> kLatestBegun{{kBlobs}, "SELECT id, placement FROM blobs ORDER BY id DESC"};
// The receipts of renames must not crowd them out.
const sql::Scan<PlacedBlob(size_t)> kLatestCommitted{
    {kReservations, kBlobs},
    sql::with_hints(
        "SELECT id, placement FROM (SELECT id AS blob, ended_at FROM reservations WHERE quarantined = 0 AND "
        "ended_at IS NOT NULL AND (bucket IS NOT NULL OR etag IS NULL) ORDER BY ended_at DESC LIMIT $1) AS newest "
        "{} JOIN blobs ON id = blob ORDER BY ended_at DESC",
        "CROSS")};
const sql::Scan<PlacedBlob(size_t)> kLatestRepaired{
    {kRetirements, kBlobs},
    sql::with_hints("SELECT id, placement FROM (SELECT ticket, blob FROM retirements ORDER BY ticket DESC LIMIT $1) AS "
                    "newest {} JOIN blobs ON id = blob ORDER BY ticket DESC",
                    "CROSS")};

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

// Takes the first blobs on each device. True if it read every row.
bool gather(sql::Cursor<PlacedBlob> blobs, const LatestSearch& search, LatestBlobs& latest) {
  struct Wanted {
    size_t blobs = kBlobsPerDevice;
    size_t zeroes = 1;
  };
  std::map<layout::DeviceId, Wanted> wanted;
  for (const layout::DeviceId device : search.devices) wanted.try_emplace(device);
  WallTime newest;
  size_t rows = 0;
  for (const auto& [blob, placement] : blobs) {
    newest = std::max(newest, time_of(blob));
    if (wanted.empty() || (rows++ >= search.rows && time_of(blob) + search.reach <= newest)) return false;
    for (const layout::Segment& segment : layout::decode_placement(placement)) {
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
  return database_.read([search = std::move(search)](sql::Transaction& db) {
    LatestBlobs latest;
    latest.is_exhaustive = gather(db.rows(kLatestBegun), search, latest);
    gather(db.rows(kLatestCommitted, search.rows), search, latest);
    gather(db.rows(kLatestRepaired, search.rows), search, latest);
    return latest;
  });
}

Future<> MaintenanceCatalog::mark_unverified(layout::DeviceId device) {
  return database_.write_ahead([device](sql::Transaction& db) {
    db.update(kDevices, device, [](DeviceRow& row) { ++row.device.unverified; });
    if (std::ranges::count(db.every(kJournalLogs), device, &JournalLogRow::device) > 0) steps::require_snapshot(db);
  });
}

Future<> MaintenanceCatalog::mark_verified(layout::DeviceId device, uint64_t unverified) {
  return database_.write([=](sql::Transaction& db) {
    db.update(kDevices, device, [=](DeviceRow& row) {
      if (row.device.unverified == unverified) row.device.unverified = 0;
    });
  });
}

}  // namespace crowfly::gateway
