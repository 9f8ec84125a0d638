#include "sdk/client/s3/fields.h"

#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <clocale>
#include <ctime>

#include "crowfly/error.h"
#include "layout/checksum.h"
#include "layout/text.h"

namespace crowfly::client {
namespace {

constexpr std::string_view kMetadataPrefix = "x-amz-meta-";

constexpr std::array<std::pair<const char*, std::string Attributes::*>, 6> kAttributeHeaders{{
    {"content-type", &Attributes::content_type},
    {"cache-control", &Attributes::cache_control},
    {"content-disposition", &Attributes::content_disposition},
    {"content-encoding", &Attributes::content_encoding},
    {"content-language", &Attributes::content_language},
    {"expires", &Attributes::expires},
}};

Time parse_time(const char* text, const char* format) {
  static const locale_t kEnglish = newlocale(LC_ALL_MASK, "C", nullptr);
  std::tm parts{};
  if (strptime_l(text, format, &parts, kEnglish) == nullptr) return {};
  // The clock counts nanoseconds, which overflow in the 23rd century.
  if (parts.tm_year < 70 || parts.tm_year > 300) return {};
  return std::chrono::system_clock::from_time_t(timegm(&parts));
}

}  // namespace

void add_headers(Headers& headers, const Attributes& attributes) {
  for (const auto& [name, field] : kAttributeHeaders) {
    if (!(attributes.*field).empty()) headers[name] = attributes.*field;
  }
  for (const auto& [name, value] : attributes.metadata) {
    headers[std::string(kMetadataPrefix) + boost::to_lower_copy(name, std::locale::classic())] = value;
  }
}

void add_headers(Headers& headers, const Conditions& conditions, const std::string& prefix) {
  if (!conditions.if_match.empty()) headers[prefix + "if-match"] = conditions.if_match;
  if (!conditions.if_none_match.empty()) headers[prefix + "if-none-match"] = conditions.if_none_match;
}

ObjectInfo object_info(const HttpReply& reply, uint64_t size) {
  ObjectInfo info{.size = size, .etag = std::string(reply.header("etag")), .headers = reply.headers};
  info.last_modified = parse_time(std::string(reply.header("last-modified")).c_str(), "%a, %d %b %Y %H:%M:%S");
  for (const auto& [name, field] : kAttributeHeaders) info.attributes.*field = reply.header(name);
  for (const auto& [name, value] : reply.headers) {
    if (name.starts_with(kMetadataPrefix)) info.attributes.metadata[name.substr(kMetadataPrefix.size())] = value;
  }
  return info;
}

std::string crc32c_base64(std::span<const std::byte> bytes) {
  return layout::to_base64(layout::checksum(layout::Algorithm::crc32c, bytes).digest);
}

uint64_t parse_number(std::string_view text) {
  uint64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc() || end != text.data() + text.size()) {
    throw Error(ErrorKind::protocol, "the server sent \"" + std::string(text.substr(0, 40)) + "\" for a size");
  }
  return number;
}

Time parse_iso_time(const char* text) { return parse_time(text, "%Y-%m-%dT%H:%M:%S"); }

}  // namespace crowfly::client
