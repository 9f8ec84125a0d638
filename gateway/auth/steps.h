#pragma once

// What the checks of signatures share. Refusals are thrown as Error.

#include "gateway/auth/authenticate.h"

namespace crowfly::gateway::auth {

// authenticate.cpp
// Of x-amz-date, or else Date. Returns it like 20261225T120000Z.
std::string check_request_time(const Fields& headers, http::Seconds now);
void check_expiry(http::Seconds expires_at, http::Seconds now);
void check_access_key(std::string_view given, const AccessKey& key);
Error wrong_signature(Fields details = {});

// signature_v2.cpp
Signature authenticate_v2(const http::Request& request, const http::Target& target, std::string_view bucket_in_host,
                          const AccessKey& key, http::Seconds now);
std::string sign_v2(const std::string& secret, const std::string& text);

}  // namespace crowfly::gateway::auth
