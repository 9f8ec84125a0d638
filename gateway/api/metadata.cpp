#include "gateway/api/metadata.h"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "gateway/api/call.h"
#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kMetadataPrefix = "x-amz-meta-";
constexpr size_t kMaxMetadataBytes = 2 << 10;
constexpr size_t kMaxAttributeBytes = 8 << 10;
constexpr const char* kModeHeader = "x-amz-object-lock-mode";
constexpr const char* kUntilHeader = "x-amz-object-lock-retain-until-date";
constexpr const char* kHoldHeader = "x-amz-object-lock-legal-hold";
constexpr size_t kMaxKeyLength = 128;
constexpr size_t kMaxValueLength = 256;

struct StandardHeader {
  std::string_view name;
  std::string_view spelling;
};
constexpr StandardHeader kStandard[] = {
    {"cache-control", "Cache-Control"},       {"content-disposition", "Content-Disposition"},
    {"content-encoding", "Content-Encoding"}, {"content-language", "Content-Language"},
    {"content-type", "Content-Type"},         {"expires", "Expires"},
    {"x-crowfly-origin", "x-crowfly-origin"}};

bool is_standard(std::string_view name) { return std::ranges::count(kStandard, name, &StandardHeader::name) > 0; }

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

// S3 counts in UTF-16.
bool is_tag_text(const std::string& text, size_t max_length) {
  const auto is_allowed = [](unsigned char byte) {
    return byte > 0x7F || std::isalnum(byte) != 0 || std::string_view(" +-=._:/@").find(byte) != std::string::npos;
  };
  return std::all_of(text.begin(), text.end(), is_allowed) && legible(text) == text &&
         boost::locale::conv::utf_to_utf<char16_t>(text).size() <= max_length;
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

std::string_view storage_class_in(const Fields& headers) {
  static constexpr std::string_view kReadAtOnce[] = {kStandardStorageClass, "REDUCED_REDUNDANCY",  "STANDARD_IA",
                                                     "ONEZONE_IA",          "INTELLIGENT_TIERING", "GLACIER_IR"};
  const std::string_view given = storage_class_of(headers);
  if (std::ranges::count(kReadAtOnce, given) > 0) return given;
  if (given == "GLACIER" || given == "DEEP_ARCHIVE")
    throw not_implemented("archives, such as the storage class " + std::string(given));
  throw Error(Code::invalid_storage_class, "The storage class you specified is not valid",
              {{"StorageClassRequested", std::string(given)}});
}

Metadata metadata_in(const Fields& headers) {
  Fields attributes = attributes_in(headers);
  set_storage_class(attributes, storage_class_in(headers));
  Fields tags = tags_in(headers);
  const Lock lock = lock_in(headers);
  return {std::move(attributes), std::move(tags), lock};
}

void add_attributes(Fields& headers, const Fields& attributes, const Fields& query) {
  constexpr std::string_view kOverridePrefix = "response-";
  Fields overrides;
  for (const auto& [name, value] : query) {
    if (!name.starts_with(kOverridePrefix) || !is_standard(name.substr(kOverridePrefix.size()))) continue;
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
    if (name == kStorageClassHeader) headers.emplace_back(name, value);
  }
}

void check_tag(const std::string& key, const std::string& value) {
  constexpr std::string_view kCharacters = " letters, digits, spaces and + - = . _ : / @";
  if (key.empty() || key.starts_with("aws:") || !is_tag_text(key, kMaxKeyLength)) {
    throw Error(Code::invalid_tag,
                std::string("A tag's key does not start with aws: and is 1 to 128").append(kCharacters),
                {{"TagKey", key}});
  }
  if (!is_tag_text(value, kMaxValueLength)) {
    throw Error(Code::invalid_tag, std::string("A tag's value is up to 256").append(kCharacters), {{"TagKey", key}});
  }
}

Fields sorted_tags(Fields tags, size_t most) {
  if (tags.size() > most) throw Error(Code::invalid_tag, "There can be at most " + std::to_string(most) + " tags.");
  std::sort(tags.begin(), tags.end());
  const auto twice = std::adjacent_find(tags.begin(), tags.end(), [](auto& a, auto& b) { return a.first == b.first; });
  if (twice == tags.end()) return tags;
  throw Error(Code::invalid_tag, "Cannot provide multiple Tags with the same key", {{"TagKey", twice->first}});
}

Fields tags_in(const Fields& headers) {
  const auto given = find(headers, "x-amz-tagging");
  if (!given) return {};
  Fields tags;
  try {
    tags = http::Target::parse(std::string("/?").append(*given)).query;
  } catch (const Error&) {
    throw invalid_argument("x-amz-tagging", *given, "x-amz-tagging must be UTF-8, encoded as a URL's query is.");
  }
  for (const auto& [key, value] : tags) check_tag(key, value);
  return sorted_tags(std::move(tags), kMaxObjectTags);
}

const char* name_of_mode(RetentionMode mode) { return mode == RetentionMode::governance ? "GOVERNANCE" : "COMPLIANCE"; }

std::optional<RetentionMode> mode_named(std::string_view name) {
  for (const RetentionMode mode : {RetentionMode::governance, RetentionMode::compliance}) {
    if (name == name_of_mode(mode)) return mode;
  }
  return std::nullopt;
}

WallTime in_the_future(std::string_view name, WallTime until) {
  if (until > wall_time()) return until;
  throw invalid_argument(name, platform::iso_date(until), "The retain until date must be in the future!");
}

Lock lock_in(const Fields& headers) {
  Lock lock;
  if (const auto hold = find(headers, kHoldHeader)) {
    if (*hold != "ON" && *hold != "OFF") throw invalid_argument(kHoldHeader, *hold, "A legal hold is ON or OFF.");
    lock.legal_hold = *hold == "ON";
  }
  const auto mode_given = find(headers, kModeHeader);
  const auto until_given = find(headers, kUntilHeader);
  if (!mode_given && !until_given) return lock;
  if (!mode_given || !until_given) {
    throw invalid_argument(mode_given ? kUntilHeader : kModeHeader, "",
                           std::string(kUntilHeader) + " and " + kModeHeader + " must both be supplied");
  }
  const auto mode = mode_named(*mode_given);
  if (!mode) throw invalid_argument(kModeHeader, *mode_given, "The mode must be GOVERNANCE or COMPLIANCE.");
  const auto until = platform::parse_iso_date(*until_given);
  if (!until)
    throw invalid_argument(kUntilHeader, *until_given,
                           "The retain until date must be in ISO 8601 format, before 10000.");
  lock.retention = {*mode, in_the_future(kUntilHeader, *until)};
  return lock;
}

void add_lock(Fields& headers, const Lock& lock) {
  if (lock.legal_hold) headers.emplace_back(kHoldHeader, *lock.legal_hold ? "ON" : "OFF");
  if (!lock.retention) return;
  headers.emplace_back(kModeHeader, name_of_mode(lock.retention->mode));
  headers.emplace_back(kUntilHeader, platform::iso_date(lock.retention->until));
}

}  // namespace crowfly::gateway::api
