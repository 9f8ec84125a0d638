#pragma once

// Transfers between objects and local files. Client's calls of the same names say what they promise.

#include <filesystem>
#include <memory>
#include <string_view>

#include "crowfly/requests.h"
#include "sdk/client/context.h"

namespace crowfly::client {

PutResult upload_file(const std::shared_ptr<Context>& context, PutRequest request, const std::filesystem::path& file);
GetResult download_file(Context& context, const GetRequest& request, const std::filesystem::path& file);
GetResult download_beneath(Context& context, const GetRequest& request, const std::filesystem::path& folder,
                           std::string_view name);

// Replaces a file with what `fill` gives its sink, as download_file does.
using Fill = std::function<void(const Sink&)>;
void fill_file(const std::filesystem::path& file, const std::stop_token& stop, bool must_sync, const Fill& fill);

}  // namespace crowfly::client
