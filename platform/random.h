#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace crowfly::platform {

// Fit for keys. Throws Error.
std::string random_bytes(size_t count);

// From half of the delay to all of it, so that those who failed together do not try again together.
std::chrono::milliseconds jittered(std::chrono::milliseconds delay);

}  // namespace crowfly::platform
