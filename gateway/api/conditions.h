#pragma once

// Conditional and range headers. Faults are thrown as Error.

#include <optional>
#include <string>
#include <string_view>

#include "gateway/catalog/records.h"

namespace crowfly::gateway::api {

std::string unquoted(std::string_view etag);

bool flag_in(const Fields& headers, std::string_view name);  // False if it is absent.
bool bypasses_governance(const Fields& headers);

WriteCondition write_condition_in(const Fields& headers);

// Throws if If-Match or If-Unmodified-Since fails. Returns the header that says "not modified", if one does.
// `prefix` comes before each header's name.
std::optional<std::string> check_read_conditions(const Fields& headers, const std::string& prefix,
                                                 const Summary& object);

bool if_range_holds(std::string_view if_range, const Summary& object);

// Nothing unless it is one well-formed range of bytes; S3 ignores any other.
std::optional<Selection> parse_range(std::string_view header);

}  // namespace crowfly::gateway::api
