#pragma once

// An operation lists all that it honours, so a request with anything more is refused rather than half obeyed, or taken
// for another. Refusals are thrown as Error.

#include <string_view>
#include <vector>

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

// A name that ends in * stands for all that start so.
using Names = std::vector<std::string_view>;

bool has_name(const Names& names, std::string_view name);

inline Names operator+(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline const Names kEncryptionHeaders{"x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id",
                                      "x-amz-server-side-encryption-customer-algorithm",
                                      "x-amz-server-side-encryption-customer-key",
                                      "x-amz-server-side-encryption-customer-key-md5"};
inline const Names kMetadataHeaders =
    kEncryptionHeaders + Names{"x-amz-meta-*", "x-amz-tagging", "x-amz-object-lock-mode",
                               "x-amz-object-lock-retain-until-date", "x-amz-object-lock-legal-hold"};
inline const Names kWriteConditions{"if-match", "if-none-match"};
inline const Names kChecksums{"x-amz-checksum-crc32", "x-amz-checksum-crc32c", "x-amz-checksum-crc64nvme",
                              "x-amz-checksum-sha1",  "x-amz-checksum-sha256", "x-amz-sdk-checksum-algorithm"};

// Requires that the call is authorised. `headers` are its own, or those that its body carries.
void check_headers(const Call& call, const Names& honoured, const Fields& headers, Scope scope = Scope::object,
                   bool only_reads = false);
void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value);

}  // namespace crowfly::gateway::api
