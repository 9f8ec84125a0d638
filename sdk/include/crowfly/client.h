#pragma once

// The Crowfly SDK: S3 calls whose bytes go straight between this process and the devices.
//
//   crowfly::Client s3(crowfly::Config::from_environment());
//   s3.download_file({.bucket = "models", .key = "model.safetensors"}, "model.safetensors");

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "crowfly/batch.h"
#include "crowfly/config.h"
#include "crowfly/error.h"
#include "crowfly/gpu.h"
#include "crowfly/memory.h"
#include "crowfly/reports.h"
#include "crowfly/requests.h"
#include "crowfly/streams.h"

namespace crowfly {

namespace client {
struct Context;
}

std::string_view version() noexcept;

// Connections, caches and threads for one endpoint, which may be any S3 server. Make one and share it: any number of
// threads may call it at once, and copies are the same client. The child of a fork must neither use nor destroy it.
//
// Calls block, retry where that is safe, and throw Error. Once one has returned or thrown, nothing touches its buffers.
class Client {
 public:
  // Checks the configuration; it connects on first use.
  explicit Client(Config config);
  explicit Client(std::shared_ptr<client::Context> context) noexcept;

  std::vector<Bucket> list_buckets() const;
  void create_bucket(const BucketRequest& request) const;
  void delete_bucket(const BucketRequest& request) const;
  ListResult list_objects(const ListRequest& request) const;                          // One page.
  ListVersionsResult list_object_versions(const ListVersionsRequest& request) const;  // One page.

  // A HEAD's refusal has no body, so a missing key or bucket has the code NotFound.
  ObjectInfo head_object(const ObjectRequest& request) const;
  // With a version id these delete that version for good. Without, a bucket with versioning gains a delete marker.
  DeleteResult delete_object(const ObjectRequest& request, const DeleteOptions& options = {}) const;
  DeleteObjectsResult delete_objects(const DeleteObjectsRequest& request) const;
  CopyResult copy_object(const CopyRequest& request) const;  // On the server, whatever the size.
  // All or none, and no bytes move. It needs a Crowfly gateway. The results are in order, with the sources' ETags.
  std::vector<CopyResult> rename_objects(const RenameRequest& request) const;

  // A URL with which anyone can make that one request with this client's rights. Nothing is sent to the endpoint.
  std::string presign(const PresignRequest& request) const;

  Tags get_object_tagging(const GetTaggingRequest& request) const;
  void put_object_tagging(const PutTaggingRequest& request) const;
  void put_object_retention(const RetentionRequest& request) const;
  void put_object_legal_hold(const LegalHoldRequest& request) const;

  // Fills the start of `buffer`; one that is too short is ErrorKind::invalid_argument. The rest of it, and all of it
  // after an error, is undefined.
  GetResult get_object(const GetRequest& request, std::span<std::byte> buffer) const;
  // Gives the bytes in order, each once. On plain S3 their checksum is known to match only when this returns.
  GetResult get_object(const GetRequest& request, const Sink& sink) const;
  // As for a buffer, but plain S3 is asked for ranges.
  GetResult get_object(const GetRequest& request, GpuSpan buffer) const;

  // `bytes` must not change during the call.
  PutResult put_object(const PutRequest& request, std::span<const std::byte> bytes) const;
  PutResult put_object(const PutRequest& request, ConstGpuSpan bytes) const;
  // Commits when the source ends, and not if it throws.
  PutResult put_object(const PutRequest& request, const Source& source) const;
  // Small objects share their requests. The results are in the same order. After an error, any of the objects may have
  // been stored, each of them whole.
  std::vector<PutResult> put_objects(const PutObjectsRequest& request) const;

  // A file whose size changes meanwhile is an error. A pipe or device is read to its end.
  PutResult upload_file(const PutRequest& request, const std::filesystem::path& file) const;
  // Replaces `file`, or what it links to, only when the download is complete. A pipe or device is written as it is.
  GetResult download_file(const GetRequest& request, const std::filesystem::path& file) const;
  // For a `name` made from a key: makes the folders that it needs, and writes nowhere but beneath `folder`. It refuses
  // a name with an empty, "." or ".." part, and one that leads to or through a symbolic link.
  GetResult download_beneath(const GetRequest& request, const std::filesystem::path& folder,
                             std::string_view name) const;

  Reader open(const ObjectRequest& request) const;
  Writer open_writer(const PutRequest& request) const;  // Sends nothing yet.

  // Each is one request on the direct path. On plain S3, open_batch makes a HEAD for each key.
  ObjectBatch open_batch(const BatchRequest& request) const;
  ListedBatch list_batch(
      const ListRequest& request) const;  // One page, as list_objects has it; either's token will do.
  // Sends nothing. What is not from ObjectBatch::save() is ErrorKind::invalid_argument.
  ObjectBatch restore_batch(std::string_view saved) const;

  MultipartUpload create_multipart_upload(const CreateUploadRequest& request) const;
  Part upload_part(const UploadPartRequest& request, std::span<const std::byte> bytes) const;
  CompleteUploadResult complete_multipart_upload(const CompleteUploadRequest& request) const;
  void abort_multipart_upload(const MultipartUpload& upload) const;

  // For a key that this process changed by other means: under Consistency::cached, its next read asks the gateway.
  void forget(const std::string& bucket, const std::string& key) const;

  // Whether the endpoint is a Crowfly gateway. It asks until the answer is yes.
  bool is_crowfly(std::stop_token stop = {}) const;
  // These two need a Crowfly gateway, but no way to its devices. The blocks named are not kept from reuse.
  ObjectLayout layout(const ObjectRequest& request) const;
  ClusterStatus list_devices() const;  // Only the cluster, and the id, JBOF and paths of each device of the key's pool.
  // Reads all of an object's shards, and compares its parity or copies with its data. Throws ErrorKind::corrupt for a
  // fault, which it reports for repair. It needs the direct path, unless the object has no redundancy.
  void verify_redundancy(const ObjectRequest& request) const;
  // These need the root key. A release returns the bytes that it freed.
  ClusterStatus status() const;
  std::vector<Quarantined> list_quarantine() const;
  uint64_t release_quarantine(const ReleaseQuarantineRequest& request) const;
  CatalogCheck check_catalog(const std::function<void(const std::string& problem)>& report) const;

  // Redundancy and repair, for operators. An empty setting gives the bucket the cluster's.
  void set_redundancy(const std::string& bucket, const std::string& setting) const;
  uint32_t add_device(const AddDeviceRequest& request) const;
  void change_device(uint32_t device, DeviceAction action) const;
  void begin_scrub() const;
  LostObjects lost_objects() const;

  // The catalog, for operators. A backup replaces the file once it is whole and synced, and its size is returned.
  void take_snapshot() const;
  uint64_t back_up_catalog(const std::filesystem::path& file, const std::stop_token& stop = {}) const;
  // After a restore. Requires that no writer from before it can still reach a device.
  void resume_writes() const;
  // From SQLite to the PostgreSQL database at `url`, as the gateway reaches it. The gateway then stops.
  MovedCatalog move_catalog(const std::string& url) const;

  // One of the routes that manage tenants, keys, quotas and pools (docs/reference/protocol.md), such as "create-key".
  // It takes and returns JSON. A change is sent only once.
  std::string administer(std::string_view route, const std::string& json, bool is_a_change) const;

  Stats stats() const;

 private:
  std::shared_ptr<client::Context> context_;
};

}  // namespace crowfly
