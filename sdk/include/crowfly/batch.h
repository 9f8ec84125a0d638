#pragma once

// Many objects, opened or stored together.

#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "crowfly/requests.h"
#include "crowfly/streams.h"

namespace crowfly {

namespace client {
class OpenBatch;
}

struct BatchRequest {
  std::string bucket{};
  std::vector<std::string> keys{};  // At most 1,000. They may repeat.
  std::stop_token stop{};
};

struct ObjectToPut {
  std::string key{};
  std::span<const std::byte> bytes{};  // They must not change during the call.
  Attributes attributes{};
  Tags tags{};
  ObjectLock lock{};
  Encryption encryption{};
  Conditions conditions{};  // One that fails is the error of the whole call.
};

struct PutObjectsRequest {
  std::string bucket{};
  std::vector<ObjectToPut> objects{};  // Any number, of any size. No key may repeat.
  std::stop_token stop{};
};

struct ObjectRead {
  size_t index = 0;
  std::span<std::byte> buffer{};  // Of exactly the object's size.
};

// Up to 1,000 objects of one bucket, each as it was when the batch was made. It may be kept for any time, does nothing
// in the background, and keeps alive what it needs of its Client.
//
// Any number of threads may use one at once. Copies share it.
class ObjectBatch {
 public:
  explicit ObjectBatch(std::shared_ptr<client::OpenBatch> batch) noexcept;

  // In the order asked for. A key that is not there has an empty etag. The batch keeps them packed, so these unpack.
  size_t size() const noexcept;
  ListedObject object(size_t index) const;
  std::vector<ListedObject> objects() const;

  // Makes no request while the batch's lease holds; after that, one renews all the batches of its bucket.
  //
  // A key that was not there is NoSuchKey. A batch keeps no object from being replaced or deleted: once the old bytes
  // are gone, this or the read fails as ErrorKind::expired. An object that came without a layout is asked for by its
  // ETag, and fails as on plain S3. No read ever gives another version's bytes.
  //
  // Of the Reader's info(), count only on size, etag, last_modified and version_id: a batch carries no attributes,
  // headers, tag count or lock. A listing by plain S3 has no version ids either.
  Reader open(size_t index, std::stop_token stop = {}) const;

  // Starts to read whole objects, as open() and Reader::read_async would for each, but at far less cost for small ones.
  // This or wait() throws if any fails, and then every buffer's contents are undefined.
  Pending read_async(std::span<const ObjectRead> reads, std::stop_token stop = {}) const;

  // Bytes, not text, for Client::restore_batch in a process of this release. They hold no credentials and no lease.
  // The child of a fork may call this on its parent's batch, but must not otherwise use or destroy that.
  std::string save() const;

 private:
  std::shared_ptr<client::OpenBatch> batch_;
};

struct ListedBatch {
  ObjectBatch batch;
  std::vector<std::string> common_prefixes;
  std::string next_continuation_token;  // Empty on the last page.
};

}  // namespace crowfly
