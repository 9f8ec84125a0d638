// A blob's life: references, retirement, holds and reclaim.

#include <algorithm>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/extents.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::hours kMaxHoldAge{1};
constexpr size_t kExtentsPerReclaim = 500;

uint64_t new_ticket(sql::Connection& db) {
  db.run("UPDATE cluster SET last_ticket = last_ticket + 1");
  return db.number("SELECT last_ticket FROM cluster");
}

// Returns how many extents there were.
size_t move_placement(sql::Connection& db, std::string_view placement, extents::Holder from, extents::Holder to) {
  size_t moved = 0;
  for (const layout::Segment& segment : layout::decode_placement(placement)) {
    for (const layout::Shard& shard : segment.shards) extents::move(db, shard.extent, from, to);
    moved += segment.shards.size();
  }
  return moved;
}

}  // namespace

void steps::add_blob(sql::Connection& db, const NewBlob& blob) {
  for (const layout::Segment& segment : blob.segments) {
    for (const layout::Shard& shard : segment.shards) {
      const layout::Extent& extent = shard.extent;
      const auto take_from = [&](const ReservationId& reservation) {
        return extents::try_move(db, extent, extents::reserved(reservation), extents::live(blob.id));
      };
      if (std::none_of(blob.reservations.begin(), blob.reservations.end(), take_from)) {
        throw Error(Code::invalid_layout, "Blocks " + std::to_string(extent.first_block) + " to " +
                                              std::to_string(extent.end_block() - 1) + " of device " +
                                              std::to_string(number(extent.device)) +
                                              " are not within the reservation, or are named twice.");
      }
    }
  }
  db.run("INSERT INTO blobs (id, refs, generation, placement) VALUES (?, 1, 1, ?)", blob.id,
         sql::Bytes{layout::encode_placement(blob.segments)});
}

void steps::add_reference(sql::Connection& db, const layout::BlobId& blob) {
  if (db.run("UPDATE blobs SET refs = refs + 1 WHERE id = ?", blob) == 0) throw SourceChanged();
}

void steps::drop_reference(sql::Connection& db, const layout::BlobId& blob) {
  if (db.run("UPDATE blobs SET refs = refs - 1 WHERE id = ? AND refs > 1", blob) > 0) return;
  {
    auto row = db.query("SELECT generation, placement FROM blobs WHERE id = ?", blob);
    if (!row.next()) throw Error(Code::internal_error, "The catalog has lost blob " + blob.hex() + ".");
    move_placement(db, row.view(1), extents::live(blob), extents::retired(blob));
    db.run("INSERT INTO retirements (ticket, blob, generation, retired_at, placement) VALUES (?, ?, ?, ?, ?)",
           new_ticket(db), blob, row.number(0), wall_time(), sql::Bytes{row.view(1)});
  }
  db.run("DELETE FROM blobs WHERE id = ?", blob);
}

Future<> Catalog::hold(std::vector<layout::BlobVersion> blobs) {
  return database_->write([blobs = std::move(blobs)](sql::Connection& db) {
    const WallTime oldest = wall_time() - kMaxHoldAge;
    for (const layout::BlobVersion& blob : blobs) {
      if (db.number("SELECT 1 FROM blobs WHERE id = ? AND generation = ?", blob.id, blob.generation) != 0) continue;
      if (db.run("UPDATE retirements SET ticket = ? WHERE blob = ? AND generation = ? AND retired_at >= ?",
                 new_ticket(db), blob.id, blob.generation, oldest) == 0) {
        throw Error(Code::layout_expired,
                    "The object was replaced or deleted, and its old bytes are no longer kept; read it again.");
      }
    }
  });
}

Future<bool> Catalog::reclaim(uint64_t last_ticket) {
  return database_->write([last_ticket](sql::Connection& db) {
    size_t freed = 0;
    uint64_t reached = 0;
    for (auto row =
             db.query("SELECT ticket, blob, placement FROM retirements WHERE ticket <= ? ORDER BY ticket", last_ticket);
         freed < kExtentsPerReclaim && row.next();) {
      reached = row.number(0);
      const auto blob = row.id<layout::BlobId>(1);
      freed += move_placement(db, row.view(2), extents::retired(blob), extents::kFree);
    }
    db.run("DELETE FROM retirements WHERE ticket <= ?", reached);
    return freed >= kExtentsPerReclaim;
  });
}

}  // namespace crowfly::gateway
