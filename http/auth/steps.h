#pragma once

// What the checks of signatures share. Refusals are thrown as Error.

#include "http/auth/authenticate.h"

namespace crowfly::http {

// authenticate.cpp
// Of x-amz-date, or else Date. Returns it like 20261225T120000Z.
std::string check_request_time(const Fields& headers, platform::Seconds now);
void check_expiry(platform::Seconds expires_at, platform::Seconds now);
void check_access_key(std::string_view given, const sigv4::AccessKey& key);
Error wrong_signature(Fields details = {});

// signature_v2.cpp
Signature authenticate_v2(const Request& request, const Target& target, std::string_view bucket_in_host,
                          const sigv4::AccessKey& key, platform::Seconds now);
std::string sign_v2(const std::string& secret, const std::string& text);

}  // namespace crowfly::http
