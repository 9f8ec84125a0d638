#pragma once

// The messages by which readers report damage, and an operator looks after redundancy. See docs/reference/protocol.md.

#include <cstdint>
#include <string>
#include <vector>

#include "layout/layout.h"

namespace crowfly::protocol {

inline constexpr size_t kMaxReportedBlobs = 1'000;
inline constexpr size_t kMaxLostObjects = 10'000;

// POST report, answered by 204.
struct DamageReport {
  std::vector<layout::BlobVersion> blobs;
};

// POST redundancy, answered by 204.
struct RedundancyRequest {
  std::string bucket;
  std::string redundancy;  // Empty for the cluster's.
};

// POST device, answered by 204.
struct DeviceRequest {
  layout::DeviceId device{};
  std::string action;  // "drain", "undrain", "forget" or "fill".
};

// POST add-device.
struct AddDeviceRequest {
  std::vector<std::string> paths;
  layout::DeviceId replaces{};  // 0 for none.
  bool overwrite = false;
};

struct AddDeviceReply {
  layout::DeviceId device{};
};

// POST scrub and POST snapshot, answered by 204.
struct EmptyRequest {};

// POST resume, answered by 204.
struct ResumeRequest {
  bool writers_are_gone = false;
};

// POST move-catalog.
struct MoveCatalogRequest {
  std::string url;
};

struct MoveCatalogReply {
  std::string database;  // Its URL, without a user or password.
  uint64_t rows = 0;
  uint64_t objects = 0;
};

struct LostObject {
  std::string bucket;
  std::string key;
  std::string version_id;  // Empty if the bucket never had versioning.
  std::string upload_id;   // For a part of an unfinished upload.
};

// The reply to GET lost.
struct LostObjects {
  std::vector<LostObject> objects;
  bool truncated = false;
};

}  // namespace crowfly::protocol
