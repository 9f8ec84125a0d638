#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::client::credentials {

// Splits as Python's shlex.split does: quotes and backslashes count, and nothing is expanded. Empty if a quote is left
// open, or the text ends in a backslash.
std::optional<std::vector<std::string>> shell_words(std::string_view text);

}  // namespace crowfly::client::credentials
