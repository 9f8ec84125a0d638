#pragma once

// Requests to a server that gives out keys.

#include <string>

#include "sdk/client/credentials/source.h"
#include "sdk/client/s3/service.h"

namespace crowfly::client::credentials {

// Unlike S3's endpoint, that of such a server may have a path.
struct Url {
  static Url parse(const std::string& text, std::string_view setting);  // Throws Error, which names the setting.

  Endpoint endpoint;
  std::string target;  // The path and query, as they were written.
};

// Sends the call, signed for STS unless it is anonymous, as a client with this config would. Returns the body of a
// success, or throws Error.
std::string ask_server(const Caller& caller, const Config& config, Call call);

}  // namespace crowfly::client::credentials
