#pragma once

// AWS's Security Token Service, which shares the gateway's port (docs/operating/temporary-keys.md).

#include "gateway/access/directory.h"
#include "gateway/api/call.h"

namespace crowfly::gateway::api {

struct StsServices {
  access::Directory& directory;
  const Keyring& keyring;
};

using StsHandler = Task<>(Call& call, const StsServices& services);

StsHandler serve_sts;  // The request's Action chooses the operation.

// In the form that the clients of STS and S3 Control parse, and by STS's names.
http::Response sts_error_response(const Error& error, const std::string& request_id);

}  // namespace crowfly::gateway::api
