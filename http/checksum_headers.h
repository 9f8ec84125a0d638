#pragma once

// Reads S3's x-amz-checksum-* headers. Faults are thrown as Error.

#include <optional>
#include <string_view>

#include "http/error.h"
#include "layout/checksum.h"

namespace crowfly::http {

struct ClaimedChecksum {
  layout::Checksum value;
  uint32_t composite_parts = 0;  // If it ends in -N.
};

std::optional<layout::Algorithm> algorithm_of_header(std::string_view name);
// Of a header whose value names one.
std::optional<layout::Algorithm> algorithm_named_in(const Fields& headers, std::string_view header);

layout::Checksum parse_checksum(layout::Algorithm algorithm, std::string_view base64);
// The one x-amz-checksum-* header, if there is one.
std::optional<ClaimedChecksum> claimed_checksum(const Fields& headers);

}  // namespace crowfly::http
