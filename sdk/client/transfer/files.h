#pragma once

#include <filesystem>

#include "crowfly/requests.h"

namespace crowfly::client {

// Replaces a file with what `fill` gives its sink, as Client::download_file does.
using Fill = std::function<void(const Sink&)>;
void fill_file(const std::filesystem::path& file, const std::stop_token& stop, bool must_sync, const Fill& fill);

}  // namespace crowfly::client
