#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace crowfly::protocol {

inline constexpr std::string_view kRoutePrefix = "/_crowfly/v1/";
inline constexpr size_t kMaxRequestBytes = 8 << 20;
inline constexpr size_t kMaxReplyBytes = 32 << 20;
inline constexpr int kMaxJsonDepth = 16;

// Compact JSON in ASCII, for any message of data/ or admin/. Throws FormatError if a string is not UTF-8.
template <class Message>
std::string encode(const Message& message);

// Ignores fields that it does not know. Any layout or segments in the result are valid.
// Throws FormatError, or UnsupportedError for a version, cipher or redundancy that this release cannot read.
template <class Message>
Message decode(std::string_view json);

}  // namespace crowfly::protocol
