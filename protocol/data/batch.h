#pragma once

// The messages that carry many objects' layouts at once. docs/reference/protocol.md says what each means.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "layout/binary.h"
#include "protocol/data/messages.h"

namespace crowfly::protocol {

inline constexpr size_t kMaxBatchObjects = 1'000;

// One object of a batch. It owns none of its strings.
struct BatchEntry {
  std::string_view key;
  std::string_view etag;  // With its quotes. Empty if the key is not there.
  uint64_t size = 0;
  std::chrono::milliseconds modified_at{};  // Since 1970.
  std::string_view version_id;
  layout::RowId row{};
  std::string_view pieces;  // Packed. Empty if it comes without a layout.

  bool operator==(const BatchEntry&) const = default;
};

// A batch's objects, kept as they travel: a data set has millions, and each is unpacked only to be read.
class PackedObjects {
 public:
  PackedObjects() = default;
  // Throws FormatError. It does not look inside the entries' pieces.
  explicit PackedObjects(std::string bytes);

  void add(const BatchEntry& entry);

  size_t size() const { return starts_.size(); }
  BatchEntry operator[](size_t index) const;  // Good until the next add().
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::vector<uint32_t> starts_;
};

// Takes all of an object's pieces, in order.
class PiecePacker {
 public:
  explicit PiecePacker(bool has_keys = false);

  // `placement` is the whole blob's, in its stored form.
  void add(uint64_t length, const layout::BlobVersion& blob, uint64_t blob_offset, std::string_view placement,
           std::string_view key = {});
  size_t bytes() const { return out_.size(); }
  std::string take() { return out_.take(); }

 private:
  bool has_keys_;
  layout::BinaryWriter out_;
};

// The result is valid, and covers the object. Throws FormatError, or UnsupportedError as decode() does.
layout::Layout unpack_layout(const BatchEntry& entry);

// POST batch, answered by a BatchReply.
struct BatchRequest {
  std::string bucket;
  std::vector<std::string> keys;
};

// POST list, answered by a BatchReply.
struct ListRequest {
  std::string bucket;
  std::string prefix;
  std::string delimiter;
  std::string start_after;
  std::string continuation_token;
  uint32_t max_keys = kMaxBatchObjects;
};

struct BatchReply {
  ClusterState cluster;
  layout::BucketId bucket_id{};
  uint64_t feed = 0;
  std::chrono::milliseconds lease{};
  PackedObjects objects;
  // Only in a listing.
  std::vector<std::string> common_prefixes;
  std::string next_continuation_token;
  uint32_t priority = 0;  // As in a LayoutReply.
};

// The form that a client may ask for, since base64 within JSON costs more than reading small objects does: the JSON
// with no objects, a line feed, and the objects as they are.
inline constexpr std::string_view kRawBatchType = "application/x-crowfly-batch";
std::string encode_raw(BatchReply reply);
BatchReply decode_raw(std::string_view body);  // Throws as decode() does.

}  // namespace crowfly::protocol
