#pragma once

#include "sidecar/s3/held_keys.h"
#include "sidecar/s3/services.h"

namespace crowfly::sidecar::s3 {

// Writes the body of a PutObject or an UploadPart to the devices. False if none of it has been read, and the request is
// to be forwarded. Throws http::Error and http::Disconnected.
Task<bool> put_directly(Services& services, http::Exchange& exchange, const Caller& caller);

}  // namespace crowfly::sidecar::s3
