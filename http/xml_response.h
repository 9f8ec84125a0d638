#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "http/exchange.h"

namespace crowfly::http {

std::string rendered(pugi::xml_node node, std::string before = {});
Response xml_response(pugi::xml_node root);
Response error_response(const Error& error, const std::string& resource, const std::string& request_id);

// With U+FFFD for each character that XML cannot hold, and without what is not UTF-8. For text that is only echoed.
std::string legible(std::string_view text);

}  // namespace crowfly::http
