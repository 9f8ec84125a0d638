// Choosing free space for writers.
#pragma once

#include <memory>

#include "gateway/catalog/connection.h"
#include "gateway/catalog/records.h"
#include "layout/placement.h"

namespace crowfly::gateway {

// As extents::find_free. Where the pool has redundancy, only upkeep gets the headroom, and no more than it needs.
std::vector<layout::Extent> find_room(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks,
                                      uint64_t blocks, bool is_upkeep);

// Throws if they surely will not fit, even once reserved and retired space is free.
void check_room(sql::Connection& db, PoolId pool, uint64_t bytes);
void rehearse_room_check(sql::Connection& db, uint64_t bytes);

// Takes segments for one reservation out of free space, in a routine write.
class Granter {
 public:
  struct Terms {
    layout::Scheme scheme;
    bool is_encrypted = false;
    PoolId pool{};
  };

  static void rehearse(sql::Connection& db);

  Granter(sql::Connection& db, const ReservationId& id, const Terms& terms, DeviceChoice choice);

  std::optional<layout::Segment> take(uint64_t offset, uint64_t bytes);  // It may hold fewer bytes.

 private:
  void rehearse_taking(layout::Placer placer);

  sql::Connection& db_;
  const ReservationId id_;
  const Terms terms_;
  const std::shared_ptr<const layout::Pool> pool_;
  DeviceChoice choice_;
  std::set<layout::DeviceId> lost_;  // Avoided even if the others have no room.
  bool has_too_few_ = false;
};

}  // namespace crowfly::gateway
