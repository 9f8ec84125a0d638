#pragma once

#include "sidecar/s3/services.h"

namespace crowfly::sidecar::s3 {

// The client's request as it came, with `more` headers that its signature does not cover. It points into `exchange`.
Outgoing unchanged(const Services& services, http::Exchange& exchange, http::Fields more = {});

// These throw http::Error and http::Disconnected.

// Sends the request to the gateway, and its reply to the client.
Task<> forward(Services& services, http::Exchange& exchange);
// Sends the client a reply whose head has been read.
Task<> relay_reply(Services& services, GatewayExchange& gateway, http::Exchange& exchange, bool leaves_doubt);
// Sends only its body.
Task<> relay_body(Services& services, GatewayExchange& gateway, http::Exchange& exchange);

}  // namespace crowfly::sidecar::s3
