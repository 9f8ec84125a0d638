#pragma once

// Whoever holds a presigned URL may have its bytes, but not its layout. A proxy that has the secret behind the URL
// shows so with a countersignature, which stands for a signature of x-crowfly-layout.

#include "http/auth/authenticate.h"
#include "platform/text.h"

namespace crowfly::http {

inline constexpr std::string_view kCountersignatureHeader = "x-crowfly-countersignature";

inline std::string countersign(std::string_view secret_key, const Signature& of_url) {
  return platform::to_hex(sigv4::hmac_sha256(secret_key, "x-crowfly-layout\n" + of_url.value));
}

}  // namespace crowfly::http
