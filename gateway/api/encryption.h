// Encryption in requests and replies. Faults are thrown as Error.
#pragma once

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

inline constexpr std::string_view kEncryptionHeader = "x-amz-server-side-encryption";
inline constexpr std::string_view kAes256 = "AES256";

inline bool is_kms(std::string_view algorithm) { return algorithm == "aws:kms" || algorithm == "aws:kms:dsse"; }

// The customer's key, raw, for an object or upload that exists; empty if there is none. The reply then names it.
std::string customer_key_in(Call& call, const Fields& headers);
std::string source_customer_key_in(const Call& call);

// For a new object in the call's bucket: as the headers say, or else the bucket, or else the cluster. With the
// customer's key.
std::pair<Encryption, std::string> encryption_in(Call& call, const Fields& headers);

void require_customer_keys_allowed(const Call& call);  // By its bucket.

void add_encryption(Fields& headers, Encryption::Kind kind);

}  // namespace crowfly::gateway::api
