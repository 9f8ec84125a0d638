#pragma once

// S3's x-amz-checksum-* headers and Checksum* elements. Faults are thrown as Error.

#include <optional>
#include <string_view>

#include "gateway/catalog/records.h"
#include "http/checksum_headers.h"

namespace crowfly::gateway::api {

class XmlElement;

using http::algorithm_named_in;
using http::algorithm_of_header;
using http::parse_checksum;

// The one x-amz-checksum-* header, if there is one. It may end in -N, for a composite.
std::optional<ObjectChecksum> checksum_in(const Fields& headers);
bool is_checksum_of_nothing(std::string_view header, std::string_view value);

std::string_view checksum_type(bool composite);
std::optional<bool> composite_in(const Fields& headers);  // From x-amz-checksum-type.

void add_checksum(Fields& headers, const std::optional<ObjectChecksum>& checksum, bool with_type);
void add_checksum(XmlElement& element, const std::optional<ObjectChecksum>& checksum, bool with_type);

}  // namespace crowfly::gateway::api
