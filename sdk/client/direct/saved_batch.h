#pragma once

// The form in which a batch goes to another process.

#include <string>
#include <string_view>

#include "sdk/client/direct/batch_leases.h"

namespace crowfly::client {

std::string save_batch(const BatchContents& contents);
BatchContents parse_saved_batch(std::string_view saved);  // Throws Error.

}  // namespace crowfly::client
