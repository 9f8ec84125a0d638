#pragma once

// Local paths as people write them where no shell has been: in files, variables and quotes.

#include <string>

namespace crowfly::platform {

// For a setting. Expands a leading ~ or ~USER, and each $NAME or ${NAME}; $$ stands for $. A file, or a folder that
// holds anything, keeps its literal name, so that what is stored there is not left behind.
// Throws std::invalid_argument for a URL, an unknown user, a variable that is unset or empty, or outer spaces.
std::string expand_path(const std::string& text);

// For a file to copy, whose name may come from a key. As above, but it allows spaces, and expands only a first
// component that is wholly a home folder or a variable.
std::string expand_path_start(const std::string& text);

}  // namespace crowfly::platform
