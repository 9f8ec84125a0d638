#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gateway/auth/keyring.h"
#include "gateway/blobs/buffers.h"
#include "gateway/blobs/read_leases.h"
#include "gateway/blobs/streams.h"
#include "gateway/catalog/catalog.h"
#include "gateway/catalog/plain_parts.h"
#include "gateway/repair/blob_repairer.h"
#include "gateway/space/arenas.h"
#include "sdk/engine/engine.h"

namespace crowfly::gateway {

inline constexpr uint64_t kMaxUploadBytes = uint64_t{5} << 30;  // Of one PUT or part through the gateway.

// For whom a write is made.
struct Actor {
  engine::Share share;
  std::string customer_key;                                // Of the destination, if that has one.
  std::function<Task<>()> before_commit;                   // It may throw to refuse. May be null.
  std::optional<std::pair<PoolId, layout::Scheme>> place;  // The bucket's, if they are known.
  Claimant claimant = Claimant::client;
};

struct CopyRequest {
  ObjectName source;
  Selection selection;
  std::function<void(const Resolved&)> check_source;  // Throws to refuse.
  Destination destination;
  WriteCondition condition;
  std::optional<Fields> attributes;                  // Nothing keeps the source's.
  std::optional<Fields> tags;                        // Likewise,
  std::optional<layout::Algorithm> algorithm;        // and likewise.
  Lock lock;                                         // The source's is never kept,
  Encryption encryption;                             // nor is this. A part has its upload's.
  std::string storage_class{kStandardStorageClass};  // Nor this.
  std::string source_customer_key;
  Actor actor;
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
  std::string customer_key;  // Completing needs none, but one that is given must be right.
  Actor actor;
};

// The operations on objects that take more than one call to the catalog. Any thread may call it, and no call blocks.
// Refusals are thrown as Error, and faults of devices as engine::Error.
struct Store {
  // A cached object that cannot be read, since devices are down, is evicted and so not found.
  Task<std::shared_ptr<LeasedLayout>> open(ObjectName name, Selection selection, bool with_layout);

  // Puts the keys in an encrypted object's layout. Throws unless `customer_key` is right.
  void unlock(Resolved& resolved, std::string_view customer_key) const;
  // Gives the sink the layout's span, each byte verified and read under a lease. Requires that it is unlocked.
  Task<> read(std::shared_ptr<LeasedLayout> leased, Sink& sink, engine::Share share = {});

  // An object or a part. Nothing is visible until all is durable.
  Task<Stored> put(Destination destination, Source& source, Metadata metadata, WriteCondition condition,
                   Actor actor = Actor());
  // To an object or a part. It shares the source's blocks, and reads them only for a digest that is not yet known.
  // If they have less redundancy than the destination asks for, it raises theirs first. It writes the bytes anew if
  // they must have another pool or encryption. What was encrypted stays so, and makes its upload encrypted too.
  Task<Stored> copy(CopyRequest request);

  // If the upload became encrypted on the way, it first writes anew the parts that are not.
  Task<Stored> complete_upload(CompleteRequest request);

  ObjectCatalog& objects;
  ClusterCatalog& cluster;
  CacheCatalog& caches;
  engine::Engine& engine;
  Arenas& arenas;
  ReadLeases& leases;
  Buffers& buffers;
  BlobRepairer& blob_repairer;
  const size_t window;  // How many buffers one transfer may have in flight.
  const Keyring& keyring;

 private:
  class CopySource;

  Task<> read_ahead(std::shared_ptr<LeasedLayout> leased, uint64_t from, Sink& sink, engine::Share share);
  Task<Stored> rewrite(std::shared_ptr<LeasedLayout> source, const CopyRequest& request, Metadata metadata);
  Task<Summary> summarise(std::shared_ptr<LeasedLayout> source, const CopyRequest& request);
  Task<Stored> join_parts(const CompleteRequest& request, std::string etag);
  Task<> encrypt_part(PlainPart plain, layout::Instant leased_at, const CompleteRequest& request);
};

}  // namespace crowfly::gateway
