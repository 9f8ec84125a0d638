// Choosing free space for writers.
#pragma once

#include "gateway/catalog/space/extents.h"
#include "layout/placement.h"

namespace crowfly::gateway {

// As extents::find_free. Only upkeep gets any of the headroom, and no more than it needs.
extents::Extents find_room(sql::Transaction& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks,
                           Claimant claimant);

// Below this, finding out that the pool is full costs less than adding up its free space.
inline constexpr uint64_t kLeastBytesChecked = 32 << 20;
// Throws if they surely will not fit, even once reserved, retired and cached space is free.
void check_room(sql::Transaction& db, const Bucket& bucket, uint64_t bytes);

// Takes segments for one reservation out of free space.
class Allocator {
 public:
  struct Terms {
    layout::Scheme scheme;
    bool is_encrypted = false;
    PoolId pool{};
    Claimant claimant = Claimant::client;
  };

  Allocator(sql::Transaction& db, const ReservationId& id, const Terms& terms, DeviceChoice choice);

  std::optional<layout::Segment> take(uint64_t offset, uint64_t bytes);  // It may hold fewer bytes.

 private:
  sql::Transaction& db_;
  const ReservationId id_;
  const Terms terms_;
  const std::shared_ptr<const layout::Pool> pool_;
  DeviceChoice choice_;
  std::set<layout::DeviceId> lost_;  // Avoided even if the others have no room.
  bool has_too_few_ = false;
};

}  // namespace crowfly::gateway
