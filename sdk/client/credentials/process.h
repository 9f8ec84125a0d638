#pragma once

#include <memory>
#include <string>

#include "sdk/client/credentials/source.h"

namespace crowfly::client::credentials {

// Runs a profile's credential_process, without a shell. Throws Error if the command cannot be split into words.
std::shared_ptr<Source> process_source(const std::string& profile, const std::string& command);

}  // namespace crowfly::client::credentials
