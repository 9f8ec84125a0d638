#pragma once

// S3's headers and values, to and from the SDK's types.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "crowfly/requests.h"
#include "sdk/client/http/http.h"

namespace crowfly::client {

inline constexpr std::string_view kCrc32cHeader = "x-amz-checksum-crc32c";

void add_headers(Headers& headers, const Attributes& attributes);
void add_headers(Headers& headers, const Conditions& conditions, const std::string& prefix = {});

ObjectInfo object_info(const HttpReply& reply, uint64_t size);

std::string crc32c_base64(std::span<const std::byte> bytes);

uint64_t parse_number(std::string_view text);  // Throws Error.
Time parse_iso_time(const char* text);         // The epoch, if it is no time.

}  // namespace crowfly::client
