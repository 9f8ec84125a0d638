#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "http/exchange.h"
#include "http/target.h"
#include "platform/dates.h"
#include "protocol/sigv4.h"

namespace crowfly::http {

// Who signed a request, and what is needed to check the signatures in its body.
struct Signature {
  std::string access_key;
  bool presigned = false;
  std::string signed_headers;  // With semicolons between.
  std::string payload_hash;    // What x-amz-content-sha256 says.

  std::shared_ptr<const sigv4::Signer> signer;  // Null for Signature Version 2.
  std::string time;                             // Empty for a URL or a form of Version 2.
  std::string value;

  // Version 2 signs only some of the query. These are the rest.
  std::vector<std::string> unsigned_parameters;

  bool covers(std::string_view header) const;
};

// The access key that a request names, which is only a claim. Nothing if it is not signed at all.
std::optional<std::string_view> claimed_key(const Request& request, const Target& target);
std::string_view claimed_key(const Fields& form);

// A key with no id stands for one that does not exist.
// Checks a request's signature, of Version 4 or 2, in its header or its query. `bucket_in_host` is empty for a
// path-style request. Throws Error, as do those below.
Signature authenticate(const Request& request, const Target& target, std::string_view bucket_in_host,
                       const sigv4::AccessKey& key, platform::Seconds now);

// For STS, which takes only Version 4, and whose signature covers the body without a header that says so.
Signature authenticate_sts(const Request& request, const Target& target, std::string_view body,
                           const sigv4::AccessKey& key, platform::Seconds now);

// Checks the signature of a browser form's policy, and nothing that the policy says. Names are in lower case.
Signature authenticate_form(const Fields& fields, const sigv4::AccessKey& key);

}  // namespace crowfly::http
