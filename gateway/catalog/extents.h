#pragma once

// The only code that changes the extents table, so that it always partitions each device.

#include <string_view>
#include <vector>

#include "gateway/catalog/connection.h"
#include "gateway/catalog/records.h"

namespace crowfly::gateway::extents {

struct Holder {
  std::string_view state;
  std::string_view owner;  // Blocks may be moved from any of several, given end to end.
};

inline constexpr Holder kFree{"free", ""};
inline Holder reserved(const ReservationId& id) { return {"reserved", id.raw()}; }
inline Holder reserved_by_any(std::string_view ids) { return {"reserved", ids}; }
inline Holder quarantined(const ReservationId& id) { return {"quarantined", id.raw()}; }
inline Holder live(const layout::BlobId& id) { return {"live", id.raw()}; }
inline Holder retired(const layout::BlobId& id) { return {"retired", id.raw()}; }

void add_free_device(sql::Connection& db, layout::DeviceId device, uint64_t device_blocks);

// False, with nothing changed, unless one extent of `from` contains all of the blocks.
[[nodiscard]] bool try_move(sql::Connection& db, const layout::Extent& extent, Holder from, Holder to);
// For blocks that the catalog's own records say are `from`'s.
void move(sql::Connection& db, const layout::Extent& extent, Holder from, Holder to);

struct Claim {
  layout::Extent extent;
  layout::BlobId blob;
};
// Makes claims live at a statement each, given all that reserved_by() finds, and returns what is still reserved. Throws
// Error, with nothing changed, unless each lies within one of those and overlaps no other.
std::vector<layout::Extent> deal(sql::Connection& db, const ReservationId& reservation,
                                 std::vector<layout::Extent> held, std::vector<Claim> claims);

int64_t unsettled_free_blocks(sql::Connection& db, layout::DeviceId device);  // What its row does not count yet.

// Free extents of `least_blocks` or more, shortest first, up to `blocks` in all. Failing that, the longest one alone.
std::vector<layout::Extent> find_free(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks,
                                      uint64_t blocks);

void rehearse_finding(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks);

std::vector<layout::Extent> free_within(sql::Connection& db, const layout::Extent& range);
std::vector<layout::Extent> reserved_by(sql::Connection& db, const ReservationId& reservation);

}  // namespace crowfly::gateway::extents
