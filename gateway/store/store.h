#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/catalog/catalog.h"
#include "gateway/space/arenas.h"
#include "gateway/store/buffers.h"
#include "gateway/store/mender.h"
#include "gateway/store/read_leases.h"
#include "gateway/store/streams.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

inline constexpr uint64_t kMaxUploadBytes = uint64_t{5} << 30;  // Of one PUT or part through the gateway.
inline constexpr uint32_t kMaxParts = 10'000;

struct CopyRequest {
  ObjectName source;
  Selection selection;
  std::function<void(const Resolved&)> check_source;  // Throws to refuse.
  Destination destination;
  WriteCondition condition;
  std::optional<Fields> attributes;            // Nothing keeps the source's.
  std::optional<Fields> tags;                  // Likewise,
  std::optional<layout::Algorithm> algorithm;  // and likewise.
  Lock lock;                                   // The source's is never kept.
};

struct CompleteRequest {
  struct ListedPart {
    uint32_t number = 0;
    std::string etag;
    std::vector<layout::Checksum> checksums;
  };

  Destination upload;
  std::vector<ListedPart> parts;
  WriteCondition condition;
  // What the client says of the whole object.
  std::optional<uint64_t> size;
  std::optional<ObjectChecksum> checksum;
  std::optional<bool> composite;
};

// The operations on objects that take more than one call to the catalog. Any thread may call it, and no call blocks.
// Refusals are thrown as Error, and faults of devices as engine::Error.
class Store {
 public:
  Store(Catalog& catalog, engine::Engine& engine, Arenas& arenas, ReadLeases& leases, Buffers& buffers, size_t devices);

  Task<std::shared_ptr<Snapshot>> open(ObjectName name, Selection selection, bool with_layout);

  // Gives the sink the snapshot's span, each byte verified and read under a lease. Requires its layout.
  Task<> read(std::shared_ptr<Snapshot> snapshot, Sink& sink);

  // An object or a part. Nothing is visible until all is durable.
  Task<Stored> put(Destination destination, Source& source, Metadata metadata, WriteCondition condition);

  // To an object or a part. It shares the source's blocks, and reads them only for a digest that is not yet known.
  // If they have less redundancy than the destination asks for, it raises theirs first.
  Task<Stored> copy(CopyRequest request);

  Task<Stored> complete_upload(CompleteRequest request);

  Mender& mender() { return mender_; }

 private:
  Task<> read_ahead(std::shared_ptr<Snapshot> snapshot, uint64_t from, Sink& sink);
  Task<Summary> summarise(std::shared_ptr<Snapshot> source, const CopyRequest& request);

  Catalog& catalog_;
  engine::Engine& engine_;
  Arenas& arenas_;
  ReadLeases& leases_;
  Buffers& buffers_;
  const size_t window_;
  Mender mender_;
};

}  // namespace crowfly::gateway
