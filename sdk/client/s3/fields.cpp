#include "sdk/client/s3/fields.h"

#include <fmt/core.h>

#include <array>

#include "crowfly/error.h"
#include "layout/cipher.h"
#include "platform/dates.h"
#include "platform/text.h"
#include "protocol/sigv4.h"

namespace crowfly::client {
namespace {

constexpr std::string_view kMetadataPrefix = "x-amz-meta-";
constexpr const char* kLockModeHeader = "x-amz-object-lock-mode";
constexpr const char* kRetainUntilHeader = "x-amz-object-lock-retain-until-date";
constexpr const char* kLegalHoldHeader = "x-amz-object-lock-legal-hold";

constexpr std::array<std::pair<const char*, std::string Attributes::*>, 7> kAttributeHeaders{{
    {"content-type", &Attributes::content_type},
    {"cache-control", &Attributes::cache_control},
    {"content-disposition", &Attributes::content_disposition},
    {"content-encoding", &Attributes::content_encoding},
    {"content-language", &Attributes::content_language},
    {"expires", &Attributes::expires},
    {"x-crowfly-origin", &Attributes::origin},
}};

// As far as its seconds, which are made of `digits`.
std::string without_zone(std::string_view date, std::string_view digits = "0123456789") {
  const size_t seconds = date.find(':', date.find(':') + 1) + 1;
  return std::string(date.substr(0, date.find_first_not_of(digits, seconds)));
}

// The clock counts nanoseconds, which overflow in the 23rd century.
Time time_or_epoch(std::optional<platform::Milliseconds> time) {
  constexpr std::chrono::sys_days kEnd = std::chrono::year(2201) / 1 / 1;
  return time && *time >= platform::Milliseconds() && *time < kEnd ? Time(*time) : Time();
}

// To the millisecond, so that a date which is read and sent back shortens no retention.
Time parse_retain_until(std::string_view text) {
  const Time time = time_or_epoch(platform::parse_iso_date(without_zone(text, "0123456789.") + 'Z'));
  return time == Time() ? Time::max() : time;
}

ObjectLock lock_in(const HttpReply& reply) {
  ObjectLock lock{.legal_hold = reply.header(kLegalHoldHeader) == "ON"};
  if (const std::string_view mode = reply.header(kLockModeHeader); !mode.empty()) {
    lock.mode = mode == "GOVERNANCE" ? LockMode::governance : LockMode::compliance;
    lock.retain_until = parse_retain_until(reply.header(kRetainUntilHeader));
  }
  return lock;
}

}  // namespace

void add_headers(Headers& headers, const Attributes& attributes) {
  for (const auto& [name, field] : kAttributeHeaders) {
    if (!(attributes.*field).empty()) headers[name] = attributes.*field;
  }
  if (!attributes.storage_class.empty()) headers["x-amz-storage-class"] = attributes.storage_class;
  for (const auto& [name, value] : attributes.metadata) {
    headers[std::string(kMetadataPrefix) + platform::lower_case(name)] = value;
  }
}

void add_headers(Headers& headers, const Conditions& conditions, const std::string& prefix) {
  if (!conditions.if_match.empty()) headers[prefix + "if-match"] = conditions.if_match;
  if (!conditions.if_none_match.empty()) headers[prefix + "if-none-match"] = conditions.if_none_match;
}

void add_headers(Headers& headers, const Tags& tags) {
  if (!tags.empty()) headers["x-amz-tagging"] = sigv4::canonical_query({tags.begin(), tags.end()});
}

void add_headers(Headers& headers, const ObjectLock& lock) {
  if (RetentionText retention = retention_text(lock.mode, lock.retain_until); !retention.mode.empty()) {
    headers[kLockModeHeader] = std::move(retention.mode);
    headers[kRetainUntilHeader] = std::move(retention.retain_until);
  }
  if (lock.legal_hold) headers[kLegalHoldHeader] = "ON";
}

void add_customer_key(Headers& headers, const std::string& key, const std::string& prefix) {
  if (key.empty()) return;
  if (key.size() != layout::kKeyBytes)
    throw Error(ErrorKind::invalid_argument, fmt::format("a customer key is 32 bytes, not {}", key.size()));
  const std::string start = prefix + "server-side-encryption-customer-";
  headers[start + "algorithm"] = "AES256";
  headers[start + "key"] = platform::to_base64(key);
  headers[start + "key-md5"] =
      platform::to_base64(layout::checksum(layout::Algorithm::md5, platform::bytes_of(key)).digest);
}

void add_headers(Headers& headers, const Encryption& encryption) {
  if (encryption.server_side) headers["x-amz-server-side-encryption"] = "AES256";
  add_customer_key(headers, encryption.customer_key);
}

void add_headers(Headers& headers, const PutRequest& request) {
  add_headers(headers, request.encryption);
  add_headers(headers, request.attributes);
  add_headers(headers, request.conditions);
  add_headers(headers, request.tags);
  add_headers(headers, request.lock);
  if (request.write_offset) headers["x-amz-write-offset-bytes"] = std::to_string(*request.write_offset);
}

void add_checksum(Headers& headers, layout::Algorithm algorithm, std::span<const std::byte> body) {
  headers[std::string(layout::header_name(algorithm))] = platform::to_base64(layout::checksum(algorithm, body).digest);
}

void add_content_md5(Headers& headers, std::span<const std::byte> body) {
  headers["content-md5"] = platform::to_base64(layout::checksum(layout::Algorithm::md5, body).digest);
}

RetentionText retention_text(LockMode mode, Time retain_until) {
  if ((mode == LockMode::none) != (retain_until == Time{})) {
    throw Error(ErrorKind::invalid_argument, "a retention needs both a mode and a retain_until date, or neither");
  }
  if (mode == LockMode::none) return {};
  return {mode == LockMode::governance ? "GOVERNANCE" : "COMPLIANCE",
          platform::iso_date(std::chrono::floor<std::chrono::milliseconds>(retain_until))};
}

ObjectInfo object_info(const HttpReply& reply, uint64_t size) {
  ObjectInfo info{.size = size, .etag = std::string(reply.header("etag")), .headers = reply.headers};
  info.last_modified = parse_http_time(reply.header("last-modified"));
  for (const auto& [name, field] : kAttributeHeaders) info.attributes.*field = reply.header(name);
  for (const auto& [name, value] : reply.headers) {
    if (name.starts_with(kMetadataPrefix)) info.attributes.metadata[name.substr(kMetadataPrefix.size())] = value;
  }
  info.version_id = reply.header(kVersionHeader);
  if (const std::string_view count = reply.header("x-amz-tagging-count"); !count.empty()) {
    info.tag_count = static_cast<unsigned>(parse_number(count));
  }
  info.lock = lock_in(reply);
  return info;
}

bool is_encrypted(const ObjectInfo& info) {
  return info.headers.contains("x-amz-server-side-encryption") ||
         info.headers.contains("x-amz-server-side-encryption-customer-algorithm");
}

void check_version(const std::string& subject, const std::string& version_id, std::string_view replied) {
  // A bucket that never had versioning names no version.
  if (version_id.empty() || version_id == (replied.empty() ? "null" : replied)) return;
  throw Error(ErrorKind::protocol, subject + ": the server answered with another version than " + version_id);
}

uint64_t parse_number(std::string_view text) {
  if (const auto number = platform::parse_number(text)) return *number;
  throw Error(ErrorKind::protocol, "the server sent \"" + std::string(text.substr(0, 40)) + "\" for a number");
}

Time parse_http_time(std::string_view text) {
  return time_or_epoch(platform::parse_http_date(without_zone(text) + " GMT"));
}

Time parse_iso_time(std::string_view text) { return time_or_epoch(platform::parse_iso_date(without_zone(text) + 'Z')); }

}  // namespace crowfly::client
