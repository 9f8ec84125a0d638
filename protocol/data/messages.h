#pragma once

// The layout protocol's messages. docs/reference/protocol.md says what each means.

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "layout/checksum.h"
#include "layout/layout.h"
#include "protocol/codec.h"

namespace crowfly::protocol {

inline constexpr std::string_view kProtocolVersion = "1";
inline constexpr std::string_view kLayoutHeader = "x-crowfly-layout";
inline constexpr std::string_view kHaveHeader = "x-crowfly-have";
inline constexpr std::string_view kDeclinedHeader = "x-crowfly-declined";
inline constexpr std::string_view kBucketHeader = "x-crowfly-bucket";
inline constexpr size_t kMaxLayoutHeaderBytes = 4096;
inline constexpr size_t kMaxReportedBlobs = 1'000;

// Which cluster, and the epoch at which its gateway started. A device list is good while this stays the same.
struct ClusterState {
  layout::ClusterId id;
  uint64_t epoch = 0;

  bool operator==(const ClusterState&) const = default;
};

struct Device {
  layout::DeviceId id{};
  std::string jbof;
  uint64_t blocks = 0;
  std::vector<std::string> paths;  // Target URLs, best first.
  std::string host_nqn;            // If not empty, the name under which this client must connect.
  bool trusts_flush = false;       // The operator says that its target honours Flush.
  bool trusts_address = false;     // And that no address of its target moves to another head.

  bool operator==(const Device&) const = default;
};

// The reply to GET devices.
struct DeviceList {
  ClusterState cluster;
  std::vector<Device> devices;
};

// The value of the response header x-crowfly-layout, and the body where that says `in_body`.
struct LayoutReply {
  enum class Form { layout, in_body, unchanged };

  Form form = Form::layout;
  ClusterState cluster;
  layout::BucketId bucket_id{};
  layout::RowId row{};
  std::string stamp;  // Changes with the row or the generation of any of its blobs. Sent back as x-crowfly-have.
  uint64_t feed = 0;
  std::chrono::milliseconds lease{};
  layout::Layout layout;  // The size always; pieces in Form::layout alone.
  uint32_t priority = 0;  // Of the reader, from 1 to 64; 0 if it has none.
};

// POST renew.
struct RenewRequest {
  std::string bucket;
  layout::BucketId bucket_id{};
  uint64_t since = 0;
};
struct RenewReply {
  ClusterState cluster;
  std::chrono::milliseconds lease{};
  uint64_t feed = 0;
  bool drop = false;  // Nothing is renewed.
  std::vector<layout::RowId> changed;
};

// POST hold.
struct HoldRequest {
  std::string bucket;
  std::string key;
  std::vector<layout::BlobVersion> blobs;
};
struct HoldReply {
  std::chrono::milliseconds lease{};
};

inline constexpr uint32_t kMaxParts = 10'000;  // Of an upload.

// POST reserve, answered by a Grant.
struct ReserveRequest {
  std::string bucket;
  std::string key;
  std::string upload_id;  // With part_number, for a part of a multipart upload.
  uint32_t part_number = 0;
  uint64_t bytes = 0;
  uint64_t expected_bytes = 0;  // In the end, if that is known, so that what cannot fit is refused at once.
  bool writes_parity = false;
  bool encrypts = false;                       // It can.
  std::map<std::string, std::string> headers;  // Those of the commit that bear on permission or encryption.
};

// A controller that a writer will use.
struct Controller {
  layout::DeviceId device{};
  std::string path;
  std::string host_nqn;
  uint16_t id = 0;
  std::string head;  // As fabric::Controller has it. Empty if the writer does not say.

  bool operator==(const Controller&) const = default;
};

// POST extend, answered by a Grant: renews a reservation, adds `bytes` to it, and records controllers.
struct ExtendRequest {
  layout::BlobId blob;
  uint64_t bytes = 0;
  std::vector<Controller> controllers;
  uint64_t offset = 0;  // Where the last grant ended. With it, asking for bytes is safe to retry.
};

struct Grant {
  ClusterState cluster;
  layout::BlobId blob;
  std::chrono::milliseconds lease{};
  std::vector<layout::Segment> segments;  // The new ones only; whole chunks, following on from those granted before.
  bool is_encrypted = false;              // As the segments then are.
  bool is_each_encrypted = false;         // For a batch: each object must be, under a key of its own.
  uint32_t priority = 0;
};

// POST commit.
struct CommitRequest {
  layout::BlobId blob;
  std::vector<layout::Segment> segments;
  layout::Checksum checksum;                   // Of all the bytes.
  std::map<std::string, std::string> headers;  // What a PUT would carry: metadata and conditions.
  std::string data_key;                        // That the writer chose, if the segments are encrypted.
  std::string md5;  // Of all the bytes, raw. With it, the ETag is the one that a PUT would get.
};
struct CommitReply {
  std::string etag;        // With its quotes.
  std::string version_id;  // Empty unless the bucket has versions.
};

// POST release, answered by 204: ends a reservation without a commit.
struct ReleaseRequest {
  layout::BlobId blob;
  std::vector<layout::DeviceId> in_doubt;  // Where a write may yet land.
};

// POST report, answered by 204: a reader found these damaged.
struct DamageReport {
  std::vector<layout::BlobVersion> blobs;
};

}  // namespace crowfly::protocol
