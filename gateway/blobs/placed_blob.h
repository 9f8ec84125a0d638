#pragma once

#include <set>
#include <vector>

#include "gateway/space/arenas.h"
#include "sdk/engine/blob_writer.h"

namespace crowfly::gateway {

// A blob's segments in the gateway's arenas, and their writer. Unless it is committed, give_back() must be awaited.
class PlacedBlob {
 public:
  // `key` may be empty.
  PlacedBlob(Arenas& arenas, const engine::Share& share, const std::string& key);

  engine::BlobWriter& writer() { return writer_; }
  bool has_too_many_shards() const { return shards_ + layout::kMaxSegmentShards > layout::kMaxBlobShards; }
  void add(Placement placement);
  std::vector<std::shared_ptr<Arena>> arenas() const;  // Of its shards, each once.

  // Whether the first bytes could be read without those devices.
  bool survives(uint64_t bytes, const std::set<layout::DeviceId>& lost) const;
  // A layout that reads nothing from devices that have failed. Requires that the writer is sealed.
  std::shared_ptr<const layout::Layout> salvage_layout() const;

  // These require that nothing is in flight.
  Task<> give_back_beyond(uint64_t size);
  Task<> give_back();

 private:
  Arenas& arenas_;
  const std::string key_;
  std::vector<Placement> placements_;
  size_t shards_ = 0;
  engine::BlobWriter writer_;
};

}  // namespace crowfly::gateway
