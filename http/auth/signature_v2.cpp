#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <map>

#include "http/auth/steps.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

// Version 2 signs only the parameters that it lists. Some signers' lists, botocore's among them, lack the later ones.
enum class Vintage { early, late };

bool is_signed_parameter(std::string_view name, Vintage vintage) {
  static constexpr std::string_view kEarly[] = {
      "accelerate",  "acl",      "analytics",   "cors",           "delete",       "inventory",
      "lifecycle",   "location", "logging",     "metrics",        "notification", "object-lock",
      "partNumber",  "policy",   "replication", "requestPayment", "restore",      "select",
      "select-type", "tagging",  "torrent",     "uploadId",       "uploads",      "versionId",
      "versioning",  "versions", "website"};
  static constexpr std::string_view kLate[] = {"attributes",   "encryption",        "legal-hold", "ownershipControls",
                                               "policyStatus", "publicAccessBlock", "retention"};
  return name.starts_with("response-") || std::ranges::count(kEarly, name) > 0 ||
         (vintage == Vintage::late && std::ranges::count(kLate, name) > 0);
}

// What a request says of its own signature, and each way that signers write the line for its time.
struct ClaimV2 {
  std::string_view access_key;
  std::string_view signature;
  std::vector<std::string_view> times;
};

ClaimV2 v2_claim_in_header(std::string_view credential, const Fields& headers, platform::Seconds now) {
  const size_t colon = credential.rfind(':');
  if (colon == credential.npos || colon == 0 || colon + 1 == credential.size()) {
    throw Error(Code::invalid_argument, "AWS authorization header is invalid. Expected AwsAccessKeyId:signature",
                {{"ArgumentName", "Authorization"}});
  }
  check_request_time(headers, now);
  ClaimV2 claim{credential.substr(0, colon), credential.substr(colon + 1)};
  // AWS says that x-amz-date leaves the line empty. botocore fills it all the same.
  if (find(headers, "x-amz-date")) claim.times.emplace_back();
  if (const auto date = find(headers, "date")) claim.times.push_back(*date);
  return claim;
}

ClaimV2 v2_claim_in_query(const Fields& query, platform::Seconds now) {
  const auto access_key = find(query, "AWSAccessKeyId");
  const std::string_view expires = find(query, "Expires").value_or("");
  const auto expires_at = platform::parse_number(expires);
  if (!access_key || !expires_at) {
    throw Error(Code::access_denied, "A presigned URL needs the parameters Signature, Expires and AWSAccessKeyId.");
  }
  check_expiry(platform::Seconds(std::chrono::seconds(std::min<uint64_t>(*expires_at, INT64_MAX))), now);
  return {*access_key, *find(query, "Signature"), {expires}};
}

// Version 2 signs decoded text between separators. A parameter that held a separator could stand for several of those
// that were signed, and so drop them from the request, or make a file's name into the URL's expiry and path.
void check_is_one_piece(const std::string& given, const std::string& value) {
  const std::string name = platform::lower_case(given);
  const bool is_header = name.starts_with("x-amz-") || name == "content-type" || name == "content-md5";
  if (!is_header && !is_signed_parameter(given, Vintage::late)) return;
  bool is_several = name.find_first_of("\n:&=") != name.npos || value.find('\n') != value.npos;
  for (size_t at = 0; !is_header && !is_several && (at = value.find('&', at)) != value.npos;) {
    const std::string_view rest = std::string_view(value).substr(++at);
    is_several = is_signed_parameter(rest.substr(0, rest.find_first_of("=&")), Vintage::late);
  }
  if (!is_several) return;
  throw Error(Code::access_denied, "A parameter is ambiguous under Signature Version 2; sign with AWS4-HMAC-SHA256.",
              {{"ArgumentName", given}});
}

std::string signed_headers(const Request& request, const Target& target, std::string_view time) {
  std::map<std::string, std::string> fields;
  for (const auto& [name, value] : request.headers) fields[name].append(fields[name].empty() ? "" : ",").append(value);
  // The signer copies the headers that it signed into the query, where they stand in for any that are not sent.
  for (const auto& [name, value] : target.query) fields.try_emplace(platform::lower_case(name), value);
  std::string text = request.method + '\n' + fields["content-md5"] + '\n' + fields["content-type"] + '\n';
  text.append(time).append("\n");
  for (const auto& [name, value] : fields) {
    if (name.starts_with("x-amz-")) text.append(name).append(":").append(value).append("\n");
  }
  return text;
}

// Always with the bucket first. Signers end one that names a bucket alone with a slash, or not.
std::vector<std::string> signed_paths(const Target& target, std::string_view bucket_in_host) {
  std::string path = bucket_in_host.empty() ? "" : '/' + std::string(bucket_in_host);
  path += target.raw_path;
  if (path.rfind('/') == 0 && path.size() > 1) return {path, path + '/'};
  return {path};
}

std::string signed_query(Fields query, Vintage vintage) {
  std::stable_sort(query.begin(), query.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::string text;
  for (const auto& [name, value] : query) {
    if (!is_signed_parameter(name, vintage)) continue;
    text.append(text.empty() ? "?" : "&").append(name).append(value.empty() ? "" : "=").append(value);
  }
  return text;
}

Vintage verify(const ClaimV2& claim, const Request& request, const Target& target, std::string_view bucket_in_host,
               const sigv4::AccessKey& key) {
  check_access_key(claim.access_key, key);
  for (const auto& [name, value] : target.query) check_is_one_piece(name, value);
  std::string expected;
  for (const Vintage vintage : {Vintage::late, Vintage::early}) {
    for (const std::string_view time : claim.times) {
      for (const std::string& path : signed_paths(target, bucket_in_host)) {
        const std::string text = signed_headers(request, target, time) + path + signed_query(target.query, vintage);
        if (platform::same_secret(claim.signature, sign_v2(key.secret, text))) return vintage;
        if (expected.empty()) expected = text;
      }
    }
  }
  throw wrong_signature({{"AWSAccessKeyId", key.id}, {"StringToSign", expected}});
}

}  // namespace

std::string sign_v2(const std::string& secret, const std::string& text) {
  std::string digest(20, '\0');
  HMAC(EVP_sha1(), secret.data(), static_cast<int>(secret.size()), reinterpret_cast<const unsigned char*>(text.data()),
       text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return platform::to_base64(digest);
}

Signature authenticate_v2(const Request& request, const Target& target, std::string_view bucket_in_host,
                          const sigv4::AccessKey& key, platform::Seconds now) {
  const std::string_view authorization = find(request.headers, "authorization").value_or("");
  const bool presigned = authorization.empty();
  const ClaimV2 claim = presigned ? v2_claim_in_query(target.query, now)
                                  : v2_claim_in_header(authorization.substr(sizeof "AWS"), request.headers, now);
  const Vintage vintage = verify(claim, request, target, bucket_in_host, key);

  Signature signature{.access_key = key.id, .presigned = presigned, .value = std::string(claim.signature)};
  if (!presigned) signature.time = check_request_time(request.headers, now);
  const auto payload_hash = presigned ? std::nullopt : find(request.headers, "x-amz-content-sha256");
  signature.payload_hash = payload_hash.value_or(sigv4::kUnsignedPayload);
  if (signature.payload_hash.starts_with("STREAMING-AWS4-")) {
    throw Error(Code::invalid_request, "A body in signed chunks needs a request signed with AWS4-HMAC-SHA256.");
  }
  for (const auto& [name, value] : target.query) {
    if (!is_signed_parameter(name, vintage)) signature.unsigned_parameters.push_back(name);
  }
  return signature;
}

}  // namespace crowfly::http
