#pragma once

// S3's headers and values, to and from the SDK's types.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "crowfly/requests.h"
#include "layout/checksum.h"
#include "sdk/client/http/http.h"

namespace crowfly::client {

inline constexpr std::string_view kVersionHeader = "x-amz-version-id";
inline constexpr std::string_view kBypassHeader = "x-amz-bypass-governance-retention";

void add_headers(Headers& headers, const Attributes& attributes);
void add_headers(Headers& headers, const Conditions& conditions, const std::string& prefix = {});
void add_headers(Headers& headers, const Tags& tags);
void add_headers(Headers& headers, const ObjectLock& lock);
void add_headers(Headers& headers, const Encryption& encryption);
void add_headers(Headers& headers, const PutRequest& request);  // All five, and its write offset.
// Throws Error unless it is empty or 32 bytes.
void add_customer_key(Headers& headers, const std::string& key, const std::string& prefix = "x-amz-");
void add_checksum(Headers& headers, layout::Algorithm algorithm, std::span<const std::byte> body);
void add_content_md5(Headers& headers, std::span<const std::byte> body);

// A retention in S3's words; both are empty for none.
struct RetentionText {
  std::string mode;
  std::string retain_until;
};
// Throws Error for a mode without a date, or a date without a mode.
RetentionText retention_text(LockMode mode, Time retain_until);

ObjectInfo object_info(const HttpReply& reply, uint64_t size);
bool is_encrypted(const ObjectInfo& info);  // At rest, by any of S3's schemes.
// Throws Error if a version was asked for and the reply is of another, as it is from a server that knows no versions.
void check_version(const std::string& subject, const std::string& version_id, std::string_view replied);

uint64_t parse_number(std::string_view text);  // Throws Error.
// The epoch, if it is no time. Servers write the zone in many ways or leave it out, so it is taken to be UTC.
Time parse_iso_time(std::string_view text);
Time parse_http_time(std::string_view text);

}  // namespace crowfly::client
