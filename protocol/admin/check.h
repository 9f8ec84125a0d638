#pragma once

// The messages by which an operator has the catalog checked. docs/reference/protocol.md says what each means.

#include <cstdint>
#include <string>
#include <vector>

#include "layout/ids.h"

namespace crowfly::protocol {

// Where a check has got to. A new one is at the start.
struct CheckCursor {
  enum class Stage : uint32_t { extents, blobs, retirements, references, done };

  Stage stage{};
  layout::DeviceId device{};
  uint64_t from = 0;  // A block, or a ticket.
  layout::BlobId after_blob;

  bool operator==(const CheckCursor&) const = default;
};

constexpr uint32_t number(CheckCursor::Stage stage) { return static_cast<uint32_t>(stage); }

// POST check.
struct CheckRequest {
  CheckCursor cursor;
  uint32_t max_rows = 0;  // 0 leaves it to the gateway.
};
struct CheckReply {
  CheckCursor cursor;  // To go on from.
  bool truncated = false;
  uint64_t extents = 0;  // That this page checked.
  uint64_t blobs = 0;
  std::vector<std::string> problems;
};

}  // namespace crowfly::protocol
