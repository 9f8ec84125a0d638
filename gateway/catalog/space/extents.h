#pragma once

// The only code that changes the extents table, so that it always partitions each device.

#include "gateway/catalog/tables.h"

namespace crowfly::gateway::extents {

using Extents = std::vector<layout::Extent>;

struct Holder {
  std::string_view state;
  std::string_view owner;
};

inline constexpr Holder kFree{"free", ""};
inline Holder reserved(const ReservationId& id) { return {"reserved", id.raw()}; }
inline Holder quarantined(const ReservationId& id) { return {"quarantined", id.raw()}; }
inline Holder live(const layout::BlobId& id) { return {"live", id.raw()}; }
inline Holder retired(const layout::BlobId& id) { return {"retired", id.raw()}; }

Extents of(std::span<const layout::Segment> segments);

void add_free_device(sql::Transaction& db, layout::DeviceId device, uint64_t device_blocks);

// False, with nothing changed, unless one extent of `from` contains all of the blocks.
[[nodiscard]] bool try_move(sql::Transaction& db, const layout::Extent& extent, Holder from, Holder to);
// For blocks that the catalog's own records say are `from`'s.
void move(sql::Transaction& db, const Extents& extents, Holder from, Holder to);

// Free extents of `least_blocks` or more, shortest first, up to `blocks` in all. Failing that, the longest one alone.
Extents find_free(sql::Transaction& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks);
Extents free_within(sql::Transaction& db, const layout::Extent& range);
Extents reserved_by(sql::Transaction& db, const ReservationId& reservation);

// For moving them; for finding one of that size; and for freeing what a reservation holds.
void prefetch(sql::Transaction& db, const Extents& extents, bool to_free = false);
void prefetch_free(sql::Transaction& db, layout::DeviceId device, uint64_t blocks);
void prefetch_reserved(sql::Transaction& db, const ReservationId& reservation);

}  // namespace crowfly::gateway::extents
