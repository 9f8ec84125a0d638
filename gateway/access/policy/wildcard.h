#pragma once

#include <string_view>

namespace crowfly::gateway::access {

// In the pattern, * stands for any run of characters and ? for one character of UTF-8. Nothing escapes them.
bool matches(std::string_view pattern, std::string_view text);

}  // namespace crowfly::gateway::access
