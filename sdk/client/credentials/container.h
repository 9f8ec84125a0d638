#pragma once

#include <memory>

#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

// Asks the service that the AWS_CONTAINER_* variables name. Null if they name none. Throws Error if it is at an address
// that must not be asked.
std::shared_ptr<Source> container_source();

}  // namespace crowfly::client::credentials
