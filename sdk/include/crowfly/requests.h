#pragma once

// What the calls of Client take and return. Name the fields that you set, as in {.bucket = "models", .key = "a.bin"}:
// later releases add fields at the end, with defaults that change nothing.
//
// A version id is opaque, or "null" for the one version of a key that was written while versioning was off. In a
// request an empty one means the current version; in a result, that the server named none.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "crowfly/config.h"

namespace crowfly {

// All three are called on the thread that made the call, and may throw to end it.
using Sink = std::function<void(std::span<const std::byte> bytes)>;  // Takes the next bytes.
using Source = std::function<size_t(std::span<std::byte> room)>;     // Fills some of `room`; 0 means the end.
// An upload's `done` counts bytes taken, not yet durable, and starts again from 0 if the upload has to.
using Progress = std::function<void(uint64_t done, std::optional<uint64_t> total)>;

using Time = std::chrono::system_clock::time_point;

// What is stored with an object. Empty fields are not sent.
struct Attributes {
  std::string content_type{};
  std::string cache_control{};
  std::string content_disposition{};
  std::string content_encoding{};
  std::string content_language{};
  std::string expires{};
  std::map<std::string, std::string> metadata{};  // Names without x-amz-meta-; they come back in lower case.
  std::string origin{};         // What it is a copy of, as `crowfly sync` notes it. Only Crowfly keeps it.
  std::string storage_class{};  // For a write. A read has it in ObjectInfo::headers, as x-amz-storage-class.
};

// ETags with their quotes, or "*". One that fails is the error PreconditionFailed, or NotModified for a read.
struct Conditions {
  std::string if_match{};
  std::string if_none_match{};
};

using Tags = std::map<std::string, std::string>;

enum class LockMode {
  none,
  governance,  // A request with bypass_governance may shorten or ignore it.
  compliance,  // Nothing may.
};

// What keeps a version from being deleted, in a bucket that has object lock.
struct ObjectLock {
  LockMode mode = LockMode::none;  // In a write, none stands for the bucket's default.
  Time retain_until{};             // With a mode, and only then. A date past the year 2200 is read as Time::max().
  bool legal_hold = false;
};

// How a new object is kept at rest. With neither, its bucket decides.
struct Encryption {
  bool server_side = false;    // SSE-S3: under the cluster's master key.
  std::string customer_key{};  // SSE-C: 32 raw bytes, which every read must give again. It is sent only over HTTPS.
};

struct ObjectInfo {
  uint64_t size = 0;  // Of the whole object.
  std::string etag;   // With its quotes.
  Time last_modified;
  Attributes attributes;
  std::map<std::string, std::string> headers;  // All of the reply's, with names in lower case.
  std::string version_id{};
  unsigned tag_count = 0;
  ObjectLock lock{};
};

// The way that a transfer went.
struct Route {
  Path path = Path::gateway;  // Path::direct if no byte crossed the gateway; never Path::automatic.
  // If direct: "sidecar" for a read through one, else "tcp" if any device was reached by that, "rdma" or "kernel".
  std::string transport;
};

struct BucketRequest {
  std::string bucket{};
};

struct Bucket {
  std::string name;
  Time created;
};

struct ObjectRequest {
  std::string bucket{};
  std::string key{};
  Conditions conditions{};
  std::string version_id{};
  std::stop_token stop{};
  std::string customer_key{};  // If the object has one.
};

struct GetRequest {
  std::string bucket{};
  std::string key{};
  // As in S3, a range may end past the object, but one that starts past it is the error InvalidRange.
  uint64_t offset = 0;
  std::optional<uint64_t> length{};  // Not 0. To the end, if absent.
  Conditions conditions{};
  Progress progress{};
  std::stop_token stop{};
  std::string version_id{};
  std::string customer_key{};  // If the object has one.
};

struct GetResult {
  ObjectInfo info;
  uint64_t bytes = 0;  // Those delivered.
  Route route;
  bool matched_checksum = false;  // On plain S3: the server gave a checksum of the whole object, and it was compared.
};

struct PresignRequest {
  std::string bucket{};
  std::string key{};
  std::string method = "GET";             // Or HEAD, PUT or DELETE.
  std::chrono::seconds expires_in{3600};  // At most 7 days. With temporary keys, the URL also ends when they do.
  std::string version_id{};
};

struct PutRequest {
  std::string bucket{};
  std::string key{};
  Attributes attributes{};
  Conditions conditions{};
  // A stream's length, if it is known; any other length is then an error. Needed for a stream of over 1 TiB.
  std::optional<uint64_t> size{};
  Progress progress{};
  std::stop_token stop{};
  Tags tags{};
  ObjectLock lock{};
  Encryption encryption{};
  // Appends, on a Crowfly gateway. It must be the object's size, or 0 if there is no object; use conditions.if_match
  // too. The object keeps its attributes, tags and encryption. `size` and PutResult::bytes count only the new bytes.
  std::optional<uint64_t> write_offset{};
};

struct PutResult {
  std::string etag;
  uint64_t bytes = 0;
  Route route;
  std::string version_id{};
  // As S3's reply to a PUT has them, with names in lower case. Empty if the object went up in parts.
  std::map<std::string, std::string> headers{};
};

struct CopyRequest {
  std::string source_bucket{};
  std::string source_key{};
  std::string bucket{};
  std::string key{};
  std::optional<Attributes> attributes{};  // The source's, if absent.
  Conditions source_conditions{};
  Conditions conditions{};
  std::stop_token stop{};
  std::string source_version_id{};
  std::optional<Tags> tags{};  // The source's, if absent.
  ObjectLock lock{};           // Never the source's.
  Encryption encryption{};     // Likewise.
  std::string source_customer_key{};
};

struct CopyResult {
  std::string etag;
  std::string version_id{};
  std::string source_version_id{};
};

struct Rename {
  std::string source_key{};
  std::string key{};
  Conditions source_conditions{};
  Conditions conditions{};
};

// The renames happen at once, so two keys can swap, and each condition is about what was there before any of them.
struct RenameRequest {
  std::string bucket{};
  std::vector<Rename> renames{};  // From 1 to 1,000. No two may have the same source_key, or the same key.
  std::stop_token stop{};
};

struct DeleteOptions {
  bool bypass_governance = false;
};

struct DeleteResult {
  std::string version_id;      // Of the version that was deleted, or of the delete marker that was made.
  bool delete_marker = false;  // Whether that id is a delete marker's.
};

struct ObjectToDelete {
  std::string key{};
  std::string version_id{};
  std::string if_match{};
};

struct DeleteObjectsRequest {
  std::string bucket{};
  std::vector<std::string> keys{};        // Any number; they go 1,000 to a request.
  std::vector<ObjectToDelete> objects{};  // More, each of which may name a version or a condition.
  bool bypass_governance = false;
};

struct DeleteObjectsResult {
  struct Failure {
    std::string key;
    std::string code;
    std::string message;
    std::string version_id{};
  };
  struct Deleted {
    std::string key;
    std::string version_id;  // As in DeleteResult.
    bool delete_marker = false;
  };
  std::vector<Failure> failures;   // Every other key is gone.
  std::vector<Deleted> deleted{};  // In no set order.
};

struct ListRequest {
  std::string bucket{};
  std::string prefix{};
  std::string delimiter{};
  std::string start_after{};
  std::string continuation_token{};
  unsigned max_keys = 1000;
  std::stop_token stop{};
};

struct ListedObject {
  std::string key;
  uint64_t size = 0;
  std::string etag;
  Time last_modified;
};

struct ListResult {
  std::vector<ListedObject> objects;
  std::vector<std::string> common_prefixes;
  std::string next_continuation_token;  // Empty on the last page.
};

struct ListVersionsRequest {
  std::string bucket{};
  std::string prefix{};
  std::string delimiter{};
  std::string key_marker{};
  std::string version_id_marker{};
  unsigned max_keys = 1000;
  std::stop_token stop{};
};

struct ListedVersion {
  std::string key;
  std::string version_id;
  bool is_latest = false;
  bool delete_marker = false;  // Which has no size or ETag.
  uint64_t size = 0;
  std::string etag;
  Time last_modified;
};

struct ListVersionsResult {
  std::vector<ListedVersion> versions;  // By key, and each key's newest first.
  std::vector<std::string> common_prefixes;
  std::string next_key_marker;  // Empty on the last page.
  std::string next_version_id_marker;
};

struct GetTaggingRequest {
  std::string bucket{};
  std::string key{};
  std::string version_id{};
};

struct PutTaggingRequest {
  std::string bucket{};
  std::string key{};
  std::string version_id{};
  Tags tags{};  // In place of all that it has.
};

struct RetentionRequest {
  std::string bucket{};
  std::string key{};
  std::string version_id{};
  LockMode mode = LockMode::none;  // None, with no date, removes the retention.
  Time retain_until{};
  bool bypass_governance = false;
};

struct LegalHoldRequest {
  std::string bucket{};
  std::string key{};
  std::string version_id{};
  bool on = true;
};

struct CreateUploadRequest {
  std::string bucket{};
  std::string key{};
  Attributes attributes{};
  std::stop_token stop{};
  Tags tags{};
  ObjectLock lock{};
  Encryption encryption{};
};

struct MultipartUpload {
  std::string bucket{};
  std::string key{};
  std::string upload_id{};
  std::string customer_key{};  // If it was created with one.
};

struct UploadPartRequest {
  MultipartUpload upload{};
  unsigned part_number = 0;  // From 1 to 10,000.
  std::stop_token stop{};
  // S3's name for the upload's, if it has one; create_multipart_upload gives it this. Another is for an upload that
  // another tool made and will complete, and its value is in the Part's headers.
  std::string checksum_algorithm = "CRC32C";
};

struct Part {
  unsigned part_number = 0;
  std::string etag{};
  std::string checksum_crc32c{};  // In base64.
  Route route{};
  std::map<std::string, std::string> headers{};  // Of the reply, as in PutResult.
};

struct CompleteUploadRequest {
  MultipartUpload upload{};
  std::vector<Part> parts{};  // In order.
  Conditions conditions{};
  std::stop_token stop{};
};

struct CompleteUploadResult {
  std::string etag;
  std::string version_id{};
};

}  // namespace crowfly
