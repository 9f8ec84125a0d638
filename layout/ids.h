#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "layout/error.h"
#include "platform/text.h"

namespace crowfly::layout {

// None of these is ever reused within a cluster.
enum class DeviceId : uint32_t {};
enum class BucketId : uint64_t {};
enum class RowId : uint64_t {};

constexpr uint32_t number(DeviceId id) { return static_cast<uint32_t>(id); }
constexpr uint64_t number(BucketId id) { return static_cast<uint64_t>(id); }
constexpr uint64_t number(RowId id) { return static_cast<uint64_t>(id); }

template <class Tag>
struct Id128 {
  static constexpr size_t kBytes = 16;
  std::array<char, kBytes> bytes{};

  static Id128 from_raw(std::string_view raw) {
    if (raw.size() != kBytes) throw FormatError("an id must be 16 bytes, or 32 hex digits");
    Id128 id;
    std::copy(raw.begin(), raw.end(), id.bytes.begin());
    return id;
  }
  static Id128 parse(std::string_view hex) { return from_raw(platform::from_hex(hex).value_or("")); }

  std::string_view raw() const { return {bytes.data(), bytes.size()}; }
  std::string hex() const { return platform::to_hex(raw()); }
  auto operator<=>(const Id128&) const = default;
};

using BlobId = Id128<struct BlobTag>;
using ClusterId = Id128<struct ClusterTag>;

}  // namespace crowfly::layout
