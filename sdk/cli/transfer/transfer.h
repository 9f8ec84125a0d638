#pragma once

#include <string>

#include "sdk/cli/commands.h"

namespace crowfly::cli {

// For both, the options' source and destination are folders, of which at least one is in S3.
void transfer_all(const Config& config, Console& console, const TransferOptions& options);
void transfer_one(const Config& config, Console& console, const TransferOptions& options, const std::string& name,
                  const std::string& new_name);

}  // namespace crowfly::cli
