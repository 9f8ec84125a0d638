#pragma once

// What becomes of a request's headers. An operation lists those that it honours, and those that would change its
// meaning but are not built, which are refused rather than half obeyed. The rest are ignored, as AWS ignores them.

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

// Where a name is in both, it is honoured. So `refused` can hold a whole family, with what AWS will add to it.
struct HeaderRules {
  Names honoured;
  Names refused{};

  HeaderRules operator+(const HeaderRules& more) const { return {honoured + more.honoured, refused + more.refused}; }
};

inline const HeaderRules kEncryptionHeaders{
    {"x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id",
     "x-amz-server-side-encryption-customer-algorithm", "x-amz-server-side-encryption-customer-key",
     "x-amz-server-side-encryption-customer-key-md5"}};
inline const HeaderRules kAclHeaders{{"x-amz-acl", "x-amz-grant-*"}};
inline const HeaderRules kMetadataHeaders =
    kEncryptionHeaders + kAclHeaders +
    HeaderRules{{"x-amz-meta-*", "x-amz-tagging", "x-amz-storage-class", "x-amz-object-lock-mode",
                 "x-amz-object-lock-retain-until-date", "x-amz-object-lock-legal-hold"},
                {"x-amz-server-side-encryption-*", "x-amz-object-lock-*", "x-amz-website-redirect-location",
                 "x-amz-write-offset-bytes"}};
inline const HeaderRules kWriteConditions{{"if-match", "if-none-match"}};
inline const HeaderRules kWriteOffset{{"x-amz-write-offset-bytes"}};
inline const HeaderRules kRenameConditions{
    {"if-match", "if-none-match", "if-modified-since", "if-unmodified-since", "x-amz-rename-source-if-match",
     "x-amz-rename-source-if-none-match", "x-amz-rename-source-if-modified-since",
     "x-amz-rename-source-if-unmodified-since"},
    {"x-amz-rename-source-*"}};
inline const HeaderRules kChecksums{
    {"x-amz-checksum-crc32", "x-amz-checksum-crc32c", "x-amz-checksum-crc64nvme", "x-amz-checksum-sha1",
     "x-amz-checksum-sha256", "x-amz-checksum-sha512", "x-amz-checksum-md5", "x-amz-checksum-xxhash64",
     "x-amz-checksum-xxhash3", "x-amz-checksum-xxhash128", "x-amz-sdk-checksum-algorithm"},
    {"x-amz-checksum-*"}};

enum class Treatment { ignored, honoured, refused };

// Of a header that starts with x-amz-, or is a condition or a range.
Treatment treatment_of(const HeaderRules& rules, std::string_view name, bool only_reads);

// Comes before authorisation, so that a header which does nothing cannot meet a policy's condition either.
void drop_ignored_headers(Fields& headers, const HeaderRules& rules, bool only_reads = false);

// Requires that the call is authorised. `headers` are its own, or those that its body carries. These throw Error.
void check_headers(const Call& call, const HeaderRules& rules, const Fields& headers, bool only_reads = false);
// Both of those, for headers that come in a body.
Fields headers_in_body(const Call& call, const HeaderRules& rules, std::map<std::string, std::string> given);
void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value);

}  // namespace crowfly::gateway::api
