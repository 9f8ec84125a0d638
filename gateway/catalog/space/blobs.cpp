// A blob's life: references, retirement, holds and reclaim.

#include <algorithm>

#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/catalog/space/space_catalog.h"
#include "gateway/catalog/steps.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

using layout::BlobId;
using layout::BlobVersion;

constexpr std::chrono::hours kMaxHoldAge{1};
constexpr size_t kExtentsPerReclaim = 500;

const sql::Select<bool(BlobVersion)> kIsLive{
    {kBlobs}, sql::with_batch_form("SELECT 1 FROM blobs WHERE id = {0} AND generation = {1}")};
const sql::Select<layout::RowId(BlobId)> kRowsNamingBlob{{kPieces}, "SELECT DISTINCT row FROM pieces WHERE blob = $1"};
const sql::Select<RetirementRow(BlobVersion)> kRetirementsFrom{
    {kRetirements}, kRetirements.select() + " WHERE blob = $1 AND generation >= $2 ORDER BY generation"};
const sql::Scan<RetirementRow(uint64_t)> kRetirementsUpTo{
    {kRetirements}, kRetirements.select() + " WHERE ticket <= $1 ORDER BY ticket"};

void retire(sql::Transaction& db, const BlobVersion& blob, const std::string& placement) {
  extents::move(db, extents::of(layout::decode_placement(placement)), extents::live(blob.id),
                extents::retired(blob.id));
  db.insert(kRetirements, {steps::new_ticket(db), blob, wall_time(), placement});
}

void make_live(sql::Transaction& db, const NewBlob& blob, const BlobId& id, const extents::Extents& all) {
  extents::prefetch(db, all);
  for (const layout::Extent& extent : all) {
    const auto takes_from = [&](const ReservationId& reservation) {
      return extents::try_move(db, extent, extents::reserved(reservation), extents::live(id));
    };
    if (std::ranges::none_of(blob.reservations, takes_from)) {
      for (const ReservationId& reservation : blob.reservations) steps::require_unended(db, reservation);
      throw not_reserved(extent);
    }
    if (*db.memoize(number(extent.device), [&] { return db.at(kDevices, extent.device).device.pool; }) != blob.pool) {
      throw Error(Code::service_unavailable, "A device changed pools during the write; try again.");
    }
  }
}

struct AreAllLive {
  std::vector<BlobVersion> blobs;

  void prefetch(sql::Transaction& db) const {
    for (const BlobVersion& blob : blobs) db.prefetch(kIsLive, blob);
  }

  bool operator()(sql::Transaction& db) const {
    return std::ranges::all_of(blobs, [&](const BlobVersion& blob) { return steps::is_live(db, blob); });
  }
};

struct FindBlob {
  BlobId blob;

  void prefetch(sql::Transaction& db) const {
    db.prefetch_rows(kBlobs, blob);
    db.prefetch_rows(kRepairs, blob);
  }

  std::optional<BlobRecord> operator()(sql::Transaction& db) const {
    const auto row = db.get(kBlobs, blob);
    if (!row) return std::nullopt;
    const auto repair = db.get(kRepairs, blob);
    return BlobRecord{row->blob, layout::decode_placement(row->placement), row->scheme,
                      repair ? std::optional(repair->state) : std::nullopt, row->pool};
  }
};

struct ReplaceSegment {
  BlobVersion blob;
  NewBlob replacement;

  void prefetch(sql::Transaction& db) const {
    db.prefetch_rows(kDevices);
    db.prefetch_rows(kBlobs, blob.id);
    db.prefetch(kRowsNamingBlob, blob.id);
    extents::prefetch(db, extents::of(replacement.segments));
    db.then([&db, this] {
      const auto row = db.get(kBlobs, blob.id);
      if (!row) return;
      const std::vector<layout::Segment> segments = layout::decode_placement(row->placement);
      extents::prefetch(db, extents::of(layout::touching(segments, replacement.segments.front().offset, 1)));
    });
  }

  bool operator()(sql::Transaction& db) const {
    auto row = db.get(kBlobs, blob.id);
    if (!row || row->blob.generation != blob.generation) return false;
    std::vector<layout::Segment> segments = layout::decode_placement(row->placement);
    const auto old = std::ranges::find(segments, replacement.segments.front().offset, &layout::Segment::offset);
    if (old == segments.end() || old->end() != replacement.segments.back().end()) {
      throw Error(Code::internal_error, "A repair of blob " + blob.id.hex() + " does not match any of its segments.");
    }
    extents::Extents added = extents::of(replacement.segments);
    std::vector<layout::Segment> dropped;  // Each shard as a segment of its own, which is enough to name its blocks.
    for (size_t index = 0; index < old->shards.size(); ++index) {
      layout::Shard shard = old->shards[index];
      if (std::erase(added, shard.extent) > 0) continue;
      shard.tags.clear();
      dropped.push_back({0, old->shard_bytes(index), old->stripe_unit_bytes, old->chunk_bytes, {std::move(shard)}});
    }
    retire(db, blob, layout::encode_placement(dropped));
    make_live(db, replacement, blob.id, added);
    segments.insert(segments.erase(old), replacement.segments.begin(), replacement.segments.end());
    ++row->blob.generation;
    row->placement = layout::encode_placement(segments);
    db.put(kBlobs, *row);
    for (const layout::RowId moved : steps::rows_naming(db, blob.id)) {
      steps::add_event(db, {.kind = ObjectEvent::Kind::moved, .row = moved});
    }
    return true;
  }
};

// A generation's blocks lie in its own retirement, in later ones, and in the blob. Their tickets are kept in the order
// of their generations, so if its own has not been freed, none has.
void renew_tickets(sql::Transaction& db, const BlobVersion& blob) {
  std::vector<RetirementRow> retirements = db.all(kRetirementsFrom, blob);
  if (retirements.empty() || retirements.front().blob.generation != blob.generation ||
      retirements.front().retired_at < wall_time() - kMaxHoldAge) {
    throw Error(Code::layout_expired,
                "The object was replaced, deleted or moved, and its old bytes are no longer kept; read it again.");
  }
  for (RetirementRow& retirement : retirements) {
    db.learn(kRetirements, retirement);
    db.erase(kRetirements, std::exchange(retirement.ticket, steps::new_ticket(db)));
    db.insert(kRetirements, retirement);
  }
}

// Most holds are of what is still there, and need not wait for a writer.
Task<> hold_unless_live(Database& database, AreAllLive held) {
  auto looked = database.read(held);
  const bool are_live = co_await looked;
  if (are_live) co_return;
  auto renewed = database.write_ahead([held = std::move(held)](sql::Transaction& db) {
    held.prefetch(db);
    for (const BlobVersion& blob : held.blobs) {
      if (!steps::is_live(db, blob)) renew_tickets(db, blob);
    }
  });
  co_await renewed;
}

}  // namespace

std::vector<layout::RowId> steps::rows_naming(sql::Transaction& db, const BlobId& blob) {
  return db.all(kRowsNamingBlob, blob);
}

bool steps::is_live(sql::Transaction& db, const BlobVersion& blob) { return db.value(kIsLive, blob); }

void steps::add_blob(sql::Transaction& db, const NewBlob& blob) {
  make_live(db, blob, blob.id, extents::of(blob.segments));
  const std::string placement = layout::encode_placement(blob.segments);
  db.insert(kBlobs, {BlobVersion{blob.id, 1}, 1, placement, blob.scheme, blob.pool, blob.sealed_key});
}

void steps::drop_reference(sql::Transaction& db, const BlobId& blob) {
  BlobRow row = db.at(kBlobs, blob);
  if (--row.references > 0) return db.put(kBlobs, row);
  retire(db, row.blob, row.placement);
  db.erase(kBlobs, blob);
  db.erase(kRepairs, blob);
}

Future<std::optional<BlobRecord>> MaintenanceCatalog::find_blob(BlobId blob) { return database_.read(FindBlob{blob}); }

Future<bool> MaintenanceCatalog::replace_segment(BlobVersion blob, NewBlob replacement) {
  return database_.write(ReplaceSegment{blob, std::move(replacement)});
}

Future<> SpaceCatalog::hold(std::vector<BlobVersion> blobs) {
  return start(hold_unless_live(database_, {std::move(blobs)}));
}

Future<bool> SpaceCatalog::reclaim(uint64_t last_ticket) {
  return database_.write_ahead([last_ticket](sql::Transaction& db) {
    std::vector<std::pair<RetirementRow, extents::Extents>> due;
    extents::Extents freed;
    for (const RetirementRow& row : db.rows(kRetirementsUpTo, last_ticket)) {
      const auto& [retirement, its] = due.emplace_back(row, extents::of(layout::decode_placement(row.placement)));
      freed.insert(freed.end(), its.begin(), its.end());
      if (freed.size() >= kExtentsPerReclaim) break;
    }
    extents::prefetch(db, freed, /*to_free=*/true);
    steps::note_reclaimed(db, freed);
    for (const auto& [retirement, its] : due) {
      extents::move(db, its, extents::retired(retirement.blob.id), extents::kFree);
      db.learn(kRetirements, retirement);
      db.erase(kRetirements, retirement.ticket);
    }
    return freed.size() >= kExtentsPerReclaim;
  });
}

}  // namespace crowfly::gateway
