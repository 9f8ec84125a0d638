#include "gateway/api/s3/attributes.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>

#include "gateway/api/call.h"
#include "gateway/api/s3/locks.h"
#include "gateway/api/s3/tags.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kMetadataPrefix = "x-amz-meta-";
constexpr size_t kMaxMetadataBytes = 2 << 10;
constexpr size_t kMaxAttributeBytes = 8 << 10;

struct StandardHeader {
  std::string_view name;
  std::string_view spelling;
};
constexpr StandardHeader kStandard[] = {
    {"cache-control", "Cache-Control"},       {"content-disposition", "Content-Disposition"},
    {"content-encoding", "Content-Encoding"}, {"content-language", "Content-Language"},
    {"content-type", "Content-Type"},         {"expires", "Expires"},
    {"x-crowfly-origin", "x-crowfly-origin"}};

bool is_standard(std::string_view name) {
  return std::any_of(std::begin(kStandard), std::end(kStandard), [name](const auto& one) { return one.name == name; });
}

bool is_control(unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; }

// Names and values can come from a query or from JSON, where HTTP's parser has not seen them.
void check_name(const std::string& name) {
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~") == name.npos) return;
  throw invalid_argument(name, "", "A metadata name must be a valid HTTP header name.");
}

void check_value(std::string_view name, std::string_view value) {
  if (std::none_of(value.begin(), value.end(), is_control)) return;
  throw invalid_argument(name, value, "A header cannot hold control characters.");
}

// That one describes the request, and not the object.
std::string without_aws_chunked(const std::string& encodings) {
  if (!boost::algorithm::icontains(encodings, "aws-chunked")) return encodings;
  std::vector<std::string> kept;  // With their spaces, so that the rest is stored as it was written.
  boost::split(kept, encodings, [](char letter) { return letter == ','; });
  std::erase_if(kept, [](const std::string& one) { return boost::iequals(boost::trim_copy(one), "aws-chunked"); });
  return boost::trim_copy(boost::join(kept, ","));
}

std::string metadata_on_the_wire(const std::string& value) {
  if (std::none_of(value.begin(), value.end(), [](unsigned char byte) { return is_control(byte) || byte > 0x7F; })) {
    return value;
  }
  return (platform::as_text(value) == value ? "=?UTF-8?B?" : "=?ISO-8859-1?B?") + platform::to_base64(value) + "?=";
}

}  // namespace

Fields attributes_in(const Fields& headers) {
  Fields attributes;
  size_t metadata_bytes = 0;
  size_t all_bytes = 0;
  for (const auto& [name, value] : headers) {
    if (name.starts_with(kMetadataPrefix)) {
      check_name(name);
      metadata_bytes += name.size() - kMetadataPrefix.size() + value.size();
      attributes.emplace_back(name, value);
    } else if (is_standard(name)) {
      check_value(name, value);
      all_bytes += value.size();
      std::string stored = name == "content-encoding" ? without_aws_chunked(value) : value;
      if (!stored.empty()) attributes.emplace_back(name, std::move(stored));
    }
  }
  if (metadata_bytes > kMaxMetadataBytes || metadata_bytes + all_bytes > kMaxAttributeBytes) {
    throw Error(Code::metadata_too_large, "User metadata is at most 2 KiB, and all of an object's headers 8 KiB.");
  }
  return attributes;
}

Metadata metadata_in(const Fields& headers) { return {attributes_in(headers), tags_in(headers), lock_in(headers)}; }

void add_attributes(Fields& headers, const Fields& attributes, const Fields& query) {
  constexpr std::string_view kOverridePrefix = "response-";
  Fields overrides;
  for (const auto& [name, value] : query) {
    if (!name.starts_with(kOverridePrefix)) continue;
    if (!is_standard(name.substr(kOverridePrefix.size())))
      throw invalid_argument(name, value, "No such header can be set.");
    check_value(name, value);
    overrides.emplace_back(name.substr(kOverridePrefix.size()), value);
  }
  for (const auto& [name, spelling] : kStandard) {
    auto value = find(overrides, name);
    if (!value) value = find(attributes, name);
    if (!value && name == "content-type") value = "binary/octet-stream";
    if (value) headers.emplace_back(spelling, *value);
  }
  for (const auto& [name, value] : attributes) {
    if (name.starts_with(kMetadataPrefix)) headers.emplace_back(name, metadata_on_the_wire(value));
  }
}

}  // namespace crowfly::gateway::api
