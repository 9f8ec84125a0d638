#pragma once

#include <cstddef>
#include <string>

namespace crowfly::platform {

// Fit for keys. Throws Error.
std::string random_bytes(size_t count);

}  // namespace crowfly::platform
