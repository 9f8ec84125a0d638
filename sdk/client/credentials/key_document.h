#pragma once

#include <string_view>

#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

// The JSON in which a credential_process, and a container's credentials service, give keys. These throw Error, which
// quotes none of it.
Fetched read_process_output(std::string_view json);
Fetched read_container_reply(std::string_view json);

}  // namespace crowfly::client::credentials
