#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gateway/auth/root_key.h"
#include "gateway/http/dates.h"
#include "gateway/http/exchange.h"
#include "gateway/http/target.h"
#include "sdk/sigv4/sigv4.h"

namespace crowfly::gateway::auth {

// Who signed a request, and what is needed to check the signatures in its body.
struct Signature {
  std::string access_key;
  bool presigned = false;
  std::string signed_headers;  // With semicolons between.
  std::string payload_hash;    // What x-amz-content-sha256 says.

  std::shared_ptr<const sigv4::Signer> signer;  // Null for Signature Version 2.
  std::string time;
  std::string value;

  bool covers(std::string_view header) const;
};

// Checks a request's signature, in its header or its query. Throws Error.
Signature authenticate(const http::Request& request, const http::Target& target, const AccessKey& key,
                       http::Seconds now);

// The same for a URL presigned with Signature Version 2, as boto3 still makes by default.
Signature authenticate_v2(const http::Request& request, const http::Target& target, const AccessKey& key,
                          http::Seconds now);

// Takes the same time wherever they differ.
bool same_signature(std::string_view given, std::string_view right);

void check_access_key(std::string_view given, const AccessKey& key);
Error wrong_signature(Fields details = {});

}  // namespace crowfly::gateway::auth
