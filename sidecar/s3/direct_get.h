#pragma once

#include "sidecar/s3/held_keys.h"
#include "sidecar/s3/services.h"

namespace crowfly::sidecar::s3 {

// Serves a GET from the devices, if the gateway answers it with a layout. False if it is still to be forwarded.
// Throws http::Error and http::Disconnected.
Task<bool> get_directly(Services& services, http::Exchange& exchange, const Caller& caller);

}  // namespace crowfly::sidecar::s3
