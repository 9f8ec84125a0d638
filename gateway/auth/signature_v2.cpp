#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>

#include "gateway/auth/authenticate.h"
#include "layout/text.h"

namespace crowfly::gateway::auth {
namespace {

// Version 2 leaves other parameters unsigned. Any of those that chooses an operation must be refused with it.
bool is_signed_parameter(std::string_view name) {
  static constexpr std::string_view kNames[] = {
      "accelerate",  "acl",      "analytics",   "cors",           "delete",       "inventory",
      "lifecycle",   "location", "logging",     "metrics",        "notification", "object-lock",
      "partNumber",  "policy",   "replication", "requestPayment", "restore",      "select",
      "select-type", "tagging",  "torrent",     "uploadId",       "uploads",      "versionId",
      "versioning",  "versions", "website"};
  return name.starts_with("response-") || std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

std::string signed_headers(const http::Request& request, const http::Target& target, std::string_view expires) {
  std::map<std::string, std::string> fields;
  for (const auto& [name, value] : request.headers) fields[name].append(fields[name].empty() ? "" : ",").append(value);
  // The signer copies the headers that it signed into the query, where they stand in for any that are not sent.
  for (const auto& [name, value] : target.query) fields.try_emplace(boost::algorithm::to_lower_copy(name), value);
  std::string text = request.method + '\n' + fields["content-md5"] + '\n' + fields["content-type"] + '\n';
  text.append(expires).append("\n");
  for (const auto& [name, value] : fields) {
    if (name.starts_with("x-amz-")) text.append(name).append(":").append(value).append("\n");
  }
  return text;
}

std::string signed_query(Fields query) {
  std::stable_sort(query.begin(), query.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::string text;
  for (const auto& [name, value] : query) {
    if (!is_signed_parameter(name)) continue;
    text.append(text.empty() ? "?" : "&").append(name).append(value.empty() ? "" : "=").append(value);
  }
  return text;
}

std::string sign(const std::string& secret, const std::string& text) {
  std::string digest(20, '\0');
  HMAC(EVP_sha1(), secret.data(), static_cast<int>(secret.size()), reinterpret_cast<const unsigned char*>(text.data()),
       text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return layout::to_base64(digest);
}

}  // namespace

Signature authenticate_v2(const http::Request& request, const http::Target& target, const AccessKey& key,
                          http::Seconds now) {
  const auto access_key = find(target.query, "AWSAccessKeyId");
  const std::string_view expires = find(target.query, "Expires").value_or("");
  const auto expires_at = http::parse_number(expires);
  if (!access_key || !expires_at) {
    throw Error(Code::access_denied, "A presigned URL needs the parameters Signature, Expires and AWSAccessKeyId.");
  }
  if (*expires_at < static_cast<uint64_t>(now.time_since_epoch().count())) {
    throw Error(Code::access_denied, "Request has expired");
  }
  check_access_key(*access_key, key);

  const std::string before = signed_headers(request, target, expires).append(target.raw_path);
  const std::string after = signed_query(target.query);
  const std::string_view given = *find(target.query, "Signature");
  const bool names_bucket_alone = target.raw_path.rfind('/') == 0;  // Which signers end with a slash.
  if (!same_signature(given, sign(key.secret, before + after)) &&
      !(names_bucket_alone && same_signature(given, sign(key.secret, before + '/' + after)))) {
    throw wrong_signature({{"AWSAccessKeyId", key.id}, {"StringToSign", before + after}});
  }
  return {.access_key = key.id, .presigned = true, .payload_hash = std::string(sigv4::kUnsignedPayload)};
}

}  // namespace crowfly::gateway::auth
