#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace crowfly::protocol {

using Json = nlohmann::json;

// Refuses a document that is deep, or has many values for its size, so that a small input cannot cost much memory.
// Throws FormatError.
Json parse_json(std::string_view text);

}  // namespace crowfly::protocol
