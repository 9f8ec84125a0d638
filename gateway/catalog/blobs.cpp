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

// Returns how many extents there were.
size_t move_placement(sql::Connection& db, std::string_view placement, extents::Holder from, extents::Holder to) {
  size_t moved = 0;
  for (const layout::Segment& segment : layout::decode_placement(placement)) {
    for (const layout::Shard& shard : segment.shards) {
      extents::move(db, shard.extent, from, to);
      if (to.state == extents::kFree.state) steps::note_reclaimed(db, shard.extent);
    }
    moved += segment.shards.size();
  }
  return moved;
}

void retire(sql::Connection& db, const layout::BlobVersion& blob, std::string_view placement) {
  move_placement(db, placement, extents::live(blob.id), extents::retired(blob.id));
  db.gather("INSERT INTO retirements (ticket, blob, generation, retired_at, placement) VALUES (?, ?, ?, ?, ?)",
            steps::new_ticket(db), blob.id, blob.generation, wall_time(), sql::Bytes{placement});
}

bool is_live(sql::Connection& db, const layout::BlobVersion& blob) {
  return db.number("SELECT 1 FROM blobs WHERE id = ? AND generation = ?", blob.id, blob.generation) != 0;
}

void remove(sql::Connection& db, const layout::BlobVersion& blob, const std::string& placement) {
  retire(db, blob, placement);
  db.gather("DELETE FROM blobs WHERE id = ?", blob.id);
  db.gather("DELETE FROM repairs WHERE blob = ?", blob.id);
}

[[noreturn]] void refuse_as_unreserved(sql::Connection& db, const NewBlob& blob, const layout::Extent& extent) {
  for (const ReservationId& reservation : blob.reservations) steps::require_unended(db, reservation);
  throw not_reserved(extent);
}

void make_live(sql::Connection& db, const NewBlob& blob) {
  std::string owners;
  for (const ReservationId& reservation : blob.reservations) owners += reservation.raw();
  for (const layout::Segment& segment : blob.segments) {
    for (const layout::Shard& shard : segment.shards) {
      const layout::Extent& extent = shard.extent;
      if (!blob.is_live && !extents::try_move(db, extent, extents::reserved_by_any(owners), extents::live(blob.id))) {
        refuse_as_unreserved(db, blob, extent);
      }
      const auto is_in_pool = [&] {
        return db.presume("SELECT pool = ? FROM devices WHERE id = ?", blob.pool, extent.device);
      };
      if (!db.memo().recall(
              std::to_string(number(extent.device)) + ' ' + std::to_string(static_cast<uint64_t>(blob.pool)),
              is_in_pool)) {
        throw Error(Code::service_unavailable, "A device changed pools during the write; try again.");
      }
    }
  }
}

// With the placement of each blob that only this piece names. An answer from before other references were dropped will
// do.
sql::Query blobs_of(sql::Connection& db, layout::RowId row) {
  return db.query(
      "SELECT blob, generation, CASE WHEN refs = 1 THEN placement END FROM pieces LEFT JOIN blobs ON id = blob "
      "WHERE row = ?",
      row);
}

}  // namespace

void steps::add_blob(sql::Connection& db, const NewBlob& blob) {
  make_live(db, blob);
  db.gather("INSERT INTO blobs (id, refs, generation, placement, scheme, pool, data_key) VALUES (?, 1, 1, ?, ?, ?, ?)",
            blob.id, sql::Bytes{layout::encode_placement(blob.segments)}, sql::Bytes{encode_scheme(blob.scheme)},
            blob.pool, sql::Bytes{blob.sealed_key});
}

void steps::add_reference(sql::Connection& db, const layout::BlobId& blob) {
  db.forget_rehearsed();
  if (db.change("UPDATE blobs SET refs = refs + 1 WHERE id = ?", blob) == 0) throw SourceChanged();
}

void steps::drop_reference(sql::Connection& db, const layout::BlobId& blob) {
  auto row = db.query("SELECT generation, CASE WHEN refs = 1 THEN placement END FROM blobs WHERE id = ?", blob);
  if (!row.next()) throw Error(Code::internal_error, "The catalog has lost blob " + blob.hex() + ".");
  if (row.is_null(1)) return db.run("UPDATE blobs SET refs = refs - 1 WHERE id = ?", blob);
  remove(db, {blob, row.number(0)}, row.string(1));
}

void steps::rehearse_dropping(sql::Connection& db, layout::RowId row) { blobs_of(db, row); }

void steps::drop_references(sql::Connection& db, layout::RowId row) {
  for (auto piece = blobs_of(db, row); piece.next();) {
    const auto blob = piece.id<layout::BlobId>(0);
    piece.is_null(2) ? drop_reference(db, blob) : remove(db, {blob, piece.number(1)}, piece.string(2));
  }
}

Future<std::optional<BlobRecord>> MaintenanceCatalog::find_blob(layout::BlobId blob) {
  return database_.read([blob](sql::Connection& db) -> std::optional<BlobRecord> {
    auto row = db.query(
        "SELECT generation, placement, scheme, (SELECT state FROM repairs WHERE blob = id), pool FROM blobs WHERE id = "
        "?",
        blob);
    if (!row.next()) return std::nullopt;
    return BlobRecord{layout::BlobVersion{blob, row.number(0)}, layout::decode_placement(row.view(1)),
                      decode_scheme(row.view(2)),
                      row.is_null(3) ? std::nullopt : std::optional(row.number<RepairState>(3)), row.number<PoolId>(4)};
  });
}

Future<bool> MaintenanceCatalog::replace_segment(layout::BlobVersion blob, NewBlob replacement) {
  return database_.write([blob, replacement = std::move(replacement)](sql::Connection& db) mutable {
    std::vector<layout::Segment> segments;
    if (auto row = db.query("SELECT placement FROM blobs WHERE id = ? AND generation = ?", blob.id, blob.generation);
        row.next()) {
      segments = layout::decode_placement(row.view(0));
    }
    if (segments.empty()) return false;
    const auto old = std::ranges::find(segments, replacement.segments.front().offset, &layout::Segment::offset);
    if (old == segments.end() || old->end() != replacement.segments.back().end()) {
      throw Error(Code::internal_error, "A repair of blob " + blob.id.hex() + " does not match any of its segments.");
    }
    retire(db, blob, layout::encode_placement({old, 1}));
    replacement.id = blob.id;
    make_live(db, replacement);
    segments.insert(segments.erase(old), replacement.segments.begin(), replacement.segments.end());
    db.run("UPDATE blobs SET generation = generation + 1, placement = ? WHERE id = ?",
           sql::Bytes{layout::encode_placement(segments)}, blob.id);
    for (auto row = db.query("SELECT DISTINCT row FROM pieces WHERE blob = ?", blob.id); row.next();) {
      steps::add_to_feed(db, steps::kEveryBucket, row.number<layout::RowId>(0));
    }
    return true;
  });
}

Future<> SpaceCatalog::hold(std::vector<layout::BlobVersion> blobs) {
  return start(hold_unless_live(std::move(blobs)));
}

// Most holds are of what is still there, and need not wait for a writer.
Task<> SpaceCatalog::hold_unless_live(std::vector<layout::BlobVersion> blobs) {
  auto looked = database_.read([blobs](sql::Connection& db) {
    db.rehearse([&] {
      for (const layout::BlobVersion& blob : blobs) is_live(db, blob);
    });
    return std::ranges::all_of(blobs, [&](const layout::BlobVersion& blob) { return is_live(db, blob); });
  });
  const bool are_live = co_await looked;
  if (are_live) co_return;
  auto renewed = renew_tickets(std::move(blobs));
  co_await renewed;
}

// A generation's blocks lie in its own retirement, in later ones, and in the blob. Their tickets are kept in the order
// of their generations, so if its own has not been freed, none has.
Future<> SpaceCatalog::renew_tickets(std::vector<layout::BlobVersion> blobs) {
  return database_.write_routine([blobs = std::move(blobs)](sql::Connection& db) {
    const WallTime oldest = wall_time() - kMaxHoldAge;
    for (const auto& [blob, generation] : blobs) {
      if (is_live(db, {blob, generation})) continue;
      if (db.number("SELECT 1 FROM retirements WHERE blob = ? AND generation = ? AND retired_at >= ?", blob, generation,
                    oldest) == 0) {
        throw Error(Code::layout_expired,
                    "The object was replaced, deleted or moved, and its old bytes are no longer kept; read it again.");
      }
      for (uint64_t later = generation;
           db.number("SELECT 1 FROM retirements WHERE blob = ? AND generation = ?", blob, later) != 0; ++later) {
        db.run("UPDATE retirements SET ticket = ? WHERE blob = ? AND generation = ?", steps::new_ticket(db), blob,
               later);
      }
    }
  });
}

Future<bool> SpaceCatalog::reclaim(uint64_t last_ticket) {
  return database_.write_routine([last_ticket](sql::Connection& db) {
    size_t freed = 0;
    uint64_t reached = 0;
    for (auto row =
             db.scan("SELECT ticket, blob, placement FROM retirements WHERE ticket <= ? ORDER BY ticket", last_ticket);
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
