#pragma once

#include <string>
#include <string_view>

#include "crowfly/config.h"

namespace crowfly::client::credentials {

inline constexpr std::string_view kEnvironment = "the environment";  // As the origin of keys.

// For keys that were refused: says which has a character that was probably not meant as part of it, and where that key
// came from. It shows nothing else of a key. Empty if there is no such character.
std::string describe_stray_characters(const Credentials& keys);

}  // namespace crowfly::client::credentials
