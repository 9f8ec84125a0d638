#include "gateway/api/object_names.h"

#include <boost/algorithm/string/replace.hpp>

#include "gateway/api/encryption.h"
#include "platform/text.h"

namespace crowfly::gateway::api {

VersionId parse_version(std::string_view parameter, std::string_view text) {
  if (const auto version = version_from_text(text)) return *version;
  throw invalid_argument(parameter, text, "Invalid version id specified");
}

ObjectName object_named(const Call& call) {
  ObjectName name{call.bucket, call.key};
  if (const auto version = call.parameter("versionId")) name.version = parse_version("versionId", *version);
  return name;
}

ObjectName copy_source_in(std::string_view header) {
  const std::string given(header);
  const auto malformed = [&given] {
    return invalid_argument("x-amz-copy-source", given, "The copy source must be bucket/key, percent-encoded.");
  };
  // Here, unlike in a request's own path, S3 reads a plus sign as a space.
  const std::string url = boost::algorithm::replace_all_copy('/' + given, "+", "%20");
  http::Target source;
  try {
    source = http::Target::parse(url);
  } catch (const Error&) {
    throw malformed();
  }
  if (source.path.starts_with("//")) source.path.erase(0, 1);  // A leading slash is optional, and may be encoded.
  const auto version = find(source.query, "versionId");
  const size_t slash = source.path.find('/', 1);
  if (slash == source.path.npos || slash + 1 == source.path.size()) throw malformed();
  if (url.find('?') != url.npos && (!version || source.query.size() > 1)) throw malformed();

  ObjectName name{source.path.substr(1, slash - 1), source.path.substr(slash + 1)};
  if (version) name.version = parse_version("versionId", *version);
  return name;
}

Future<Resolved> look_up(ObjectCatalog& catalog, ObjectName name) {
  return catalog.resolve(std::move(name), {}, /*with_layout=*/false);
}

std::string token_after(std::string_view last) { return platform::to_hex(last); }

std::string parse_token(std::string_view parameter, std::string_view token) {
  auto last = platform::from_hex(token);
  if (!last) throw invalid_argument(parameter, token, "The continuation token provided is incorrect");
  return std::move(*last);
}

void add_version(Fields& headers, std::optional<VersionId> version, const char* name) {
  if (version) headers.emplace_back(name, to_text(*version));
}

void respond_with_version(Call& call, http::Response response, std::optional<VersionId> version) {
  add_version(response.headers, version);
  call.respond(std::move(response));
}

void add_expiry(Fields& headers, const std::optional<Expiry>& expiry) {
  if (!expiry) return;
  headers.emplace_back("x-amz-expiration", "expiry-date=\"" + platform::http_date(seconds_of(expiry->at)) +
                                               "\", rule-id=\"" + sigv4::encode_path(expiry->rule) + '"');
}

void add_stored(Fields& headers, const Stored& stored) {
  if (stored.version != kNullVersion) add_version(headers, stored.version);
  add_expiry(headers, stored.expiry);
  add_encryption(headers, stored.encryption);
}

}  // namespace crowfly::gateway::api
