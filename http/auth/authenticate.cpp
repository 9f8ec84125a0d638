#include "http/auth/authenticate.h"

#include <algorithm>
#include <unordered_map>

#include "http/auth/steps.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

using std::chrono::seconds;

constexpr std::chrono::minutes kMaxSkew{15};
constexpr seconds kLongestExpiry = std::chrono::days(7);

// What a request says of its own signature.
struct Claim {
  Signature signature;
  Code malformed;
  std::string credential;
};

Claim claim_in_header(std::string_view authorization, const Fields& headers, platform::Seconds now) {
  Claim claim{.malformed = Code::authorization_header_malformed};
  if (authorization.substr(0, authorization.find(' ')) != sigv4::kAlgorithm) {
    throw Error(Code::invalid_argument, "Unsupported Authorization Type; use AWS4-HMAC-SHA256.");
  }
  for (const std::string_view part : platform::split_list(authorization.substr(sigv4::kAlgorithm.size()), ',')) {
    const std::string_view value = part.substr(part.find('=') + 1);
    if (part.starts_with("Credential=")) claim.credential = value;
    if (part.starts_with("SignedHeaders=")) claim.signature.signed_headers = value;
    if (part.starts_with("Signature=")) claim.signature.value = value;
  }
  if (claim.credential.empty() || claim.signature.signed_headers.empty() || claim.signature.value.empty()) {
    throw Error(claim.malformed, "The Authorization header needs Credential, SignedHeaders and Signature.");
  }

  claim.signature.time = check_request_time(headers, now);
  return claim;
}

Claim claim_in_query(const Fields& query, const Fields& headers, platform::Seconds now) {
  Claim claim{{.presigned = true}, Code::authorization_query_parameters_error};
  const auto parameter = [&](std::string_view name) {
    const auto value = find(query, name);
    if (!value) throw Error(claim.malformed, "A presigned URL needs the parameter " + std::string(name) + ".");
    return *value;
  };
  if (parameter("X-Amz-Algorithm") != sigv4::kAlgorithm) {
    throw Error(claim.malformed, "X-Amz-Algorithm must be AWS4-HMAC-SHA256.");
  }
  claim.credential = parameter("X-Amz-Credential");
  claim.signature.signed_headers = parameter("X-Amz-SignedHeaders");
  claim.signature.value = parameter("X-Amz-Signature");
  claim.signature.time = parameter("X-Amz-Date");
  const auto time = platform::parse_basic_date(claim.signature.time);
  if (!time) throw Error(claim.malformed, "X-Amz-Date must be like 20261225T120000Z.");
  const auto life = parameter("X-Amz-Expires");
  if (life.starts_with('-') && platform::parse_number(life.substr(1))) {
    throw Error(Code::access_denied, "Request has expired: X-Amz-Expires is negative.");
  }
  const auto expires = platform::parse_number(life);
  if (!expires || *expires > static_cast<uint64_t>(kLongestExpiry.count())) {
    throw Error(claim.malformed, "X-Amz-Expires must be a number of seconds, at most a week's: 604800.");
  }
  if (now + kMaxSkew < *time) throw Error(Code::access_denied, "Request is not valid yet");
  check_expiry(*time + seconds(*expires), now);

  const auto in_header =
      claim.signature.covers("x-amz-content-sha256") ? find(headers, "x-amz-content-sha256") : std::nullopt;
  claim.signature.payload_hash =
      find(query, "X-Amz-Content-Sha256").value_or(in_header.value_or(sigv4::kUnsignedPayload));
  return claim;
}

// Sets the access key, and returns the scope. Any region will do, even an empty one.
sigv4::Scope parse_credential(Claim& claim, const std::string& service) {
  auto parts = platform::split_list(claim.credential, '/');
  if (parts.size() == 4 && claim.credential.find(std::string(parts[1]) + "//") != std::string::npos)
    parts.emplace(parts.begin() + 2);
  if (parts.size() != 5 || parts[3] != service || parts[4] != "aws4_request") {
    throw Error(claim.malformed, "The credential must be KEY/DATE/REGION/" + service + "/aws4_request.");
  }
  if (parts[1] != claim.signature.time.substr(0, claim.signature.time.find('T'))) {
    throw Error(claim.malformed, "The credential's date is not the request's.");
  }
  claim.signature.access_key = parts[0];
  return {std::string(parts[1]), std::string(parts[2]), service};
}

std::shared_ptr<const sigv4::Signer> signer_for(const std::string& secret, const sigv4::Scope& scope) {
  constexpr size_t kMaxKept = 4096;
  thread_local std::unordered_map<std::string, std::pair<sigv4::Scope, std::shared_ptr<const sigv4::Signer>>> kept;
  if (kept.size() > kMaxKept) kept.clear();
  constexpr size_t kMaxRegionBytes = 64;
  if (scope.region.size() > kMaxRegionBytes) return std::make_shared<sigv4::Signer>(secret, scope);
  auto& [its_scope, signer] = kept[secret];
  if (!signer || its_scope != scope) {
    its_scope = scope;
    signer = std::make_shared<sigv4::Signer>(secret, scope);
  }
  return signer;
}

Fields signed_fields(const Claim& claim, const Fields& headers) {
  auto names = platform::split_list(claim.signature.signed_headers, ';');
  std::sort(names.begin(), names.end());
  const auto is_signed = [&names](std::string_view name) { return std::ranges::binary_search(names, name); };
  if (!is_signed("host")) throw Error(claim.malformed, "The Host header must be signed.");
  Fields fields;
  for (const auto& header : headers) {
    if (is_signed(header.first)) {
      fields.push_back(header);
    } else if (header.first.starts_with("x-amz-") && header.first != "x-amz-content-sha256" &&
               !(header.first == "x-amz-security-token" && header.second.empty())) {
      throw Error(Code::access_denied, "There were headers present in the request which were not signed",
                  {{"HeadersNotSigned", header.first}});
    }
  }
  // A proxy that answers 100 Continue itself takes this one away.
  if (is_signed("expect") && !find(fields, "expect")) fields.emplace_back("expect", "100-continue");
  std::stable_sort(fields.begin(), fields.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  return fields;
}

Signature verify_v4(Claim claim, const std::string& service, const Request& request, const Target& target,
                    const sigv4::AccessKey& key) {
  const sigv4::Scope scope = parse_credential(claim, service);
  Signature& signature = claim.signature;
  check_access_key(signature.access_key, key);
  signature.signer = signer_for(key.secret, scope);

  sigv4::Request signed_request{request.method, sigv4::encode_path(target.path),
                                sigv4::canonical_query(target.query, "X-Amz-Signature"),
                                signed_fields(claim, request.headers), signature.payload_hash};
  const auto matches = [&] {
    return platform::same_secret(
        signature.value, signature.signer->sign_request(signature.time, sigv4::canonical_request(signed_request)));
  };
  if (matches()) return std::move(signature);
  const std::string expected = sigv4::canonical_request(signed_request);
  // Some signers take the URL as they send it, which pins it down just as well.
  signed_request.encoded_path = target.raw_path;
  if (matches()) return std::move(signature);
  if (!signature.presigned) signed_request.canonical_query = target.raw_query;
  if (matches()) return std::move(signature);
  throw wrong_signature({{"AWSAccessKeyId", signature.access_key}, {"CanonicalRequest", expected}});
}

}  // namespace

bool Signature::covers(std::string_view header) const {
  const auto names = platform::split_list(signed_headers, ';');
  return std::find(names.begin(), names.end(), header) != names.end();
}

std::string check_request_time(const Fields& headers, platform::Seconds now) {
  const std::string_view date = find(headers, "x-amz-date").value_or(find(headers, "date").value_or(""));
  const auto basic = platform::parse_basic_date(date);
  const auto time = basic ? basic : platform::parse_http_date(date);
  if (!time || *time < platform::Seconds()) {
    throw Error(Code::access_denied, "AWS authentication requires a valid Date or x-amz-date header");
  }
  if (std::chrono::abs(*time - now) > kMaxSkew) {
    throw Error(Code::request_time_too_skewed, "The request's time is more than 15 minutes from the gateway's.",
                {{"RequestTime", std::string(date)},
                 {"ServerTime", platform::iso_date(now)},
                 {"MaxAllowedSkewMilliseconds", std::to_string(std::chrono::milliseconds(kMaxSkew).count())}});
  }
  return basic ? std::string(date) : platform::basic_date(*time);
}

void check_expiry(platform::Seconds expires_at, platform::Seconds now) {
  if (now < expires_at) return;
  throw Error(Code::access_denied, "Request has expired",
              {{"Expires", platform::iso_date(expires_at)}, {"ServerTime", platform::iso_date(now)}});
}

void check_access_key(std::string_view given, const sigv4::AccessKey& key) {
  if (given == key.id && !key.id.empty()) return;
  throw Error(Code::invalid_access_key_id, "The AWS Access Key Id you provided does not exist in our records.",
              {{"AWSAccessKeyId", std::string(given)}});
}

Error wrong_signature(Fields details) {
  return {Code::signature_does_not_match,
          "The request signature we calculated does not match the signature you provided. Check your key and signing "
          "method.",
          std::move(details)};
}

std::optional<std::string_view> claimed_key(const Request& request, const Target& target) {
  const auto before_slash = [](std::string_view credential) {
    return platform::trimmed(credential.substr(0, credential.find('/')));
  };
  constexpr std::string_view kCredential = "Credential=";
  constexpr std::string_view kVersion2 = "AWS ";
  const std::string_view header = find(request.headers, "authorization").value_or("");
  if (header.starts_with(kVersion2)) return header.substr(0, header.rfind(':')).substr(kVersion2.size());
  if (const size_t at = header.find(kCredential); at != header.npos)
    return before_slash(header.substr(at + kCredential.size()));
  if (!header.empty()) return "";
  if (find(target.query, "Signature")) return find(target.query, "AWSAccessKeyId").value_or("");
  if (!find(target.query, "X-Amz-Algorithm") && !find(target.query, "X-Amz-Signature")) return std::nullopt;
  return before_slash(find(target.query, "X-Amz-Credential").value_or(""));
}

std::string_view claimed_key(const Fields& form) {
  const auto credential = find(form, "x-amz-credential");
  return credential ? credential->substr(0, credential->find('/')) : find(form, "awsaccesskeyid").value_or("");
}

Signature authenticate(const Request& request, const Target& target, std::string_view bucket_in_host,
                       const sigv4::AccessKey& key, platform::Seconds now) {
  const std::string_view authorization = find(request.headers, "authorization").value_or("");
  const bool in_query = find(target.query, "X-Amz-Algorithm") || find(target.query, "X-Amz-Signature");
  const bool is_v2 = find(target.query, "Signature").has_value();
  const int ways = int{!authorization.empty()} + int{in_query} + int{is_v2};
  if (ways == 0) throw Error(Code::access_denied, "Access Denied: the request is not signed.");
  if (ways > 1) throw Error(Code::invalid_argument, "Only one auth mechanism allowed.");
  if (is_v2 || authorization.starts_with("AWS ")) return authenticate_v2(request, target, bucket_in_host, key, now);

  Claim claim = in_query ? claim_in_query(target.query, request.headers, now)
                         : claim_in_header(authorization, request.headers, now);
  if (!in_query) {
    const auto payload_hash = find(request.headers, "x-amz-content-sha256");
    if (!payload_hash)
      throw Error(Code::invalid_request, "Missing required header for this request: x-amz-content-sha256");
    claim.signature.payload_hash = *payload_hash;
  }
  return verify_v4(std::move(claim), "s3", request, target, key);
}

Signature authenticate_sts(const Request& request, const Target& target, std::string_view body,
                           const sigv4::AccessKey& key, platform::Seconds now) {
  const auto authorization = find(request.headers, "authorization");
  Claim claim = authorization ? claim_in_header(*authorization, request.headers, now)
                              : claim_in_query(target.query, request.headers, now);
  claim.signature.payload_hash = sigv4::sha256_hex(body);
  return verify_v4(std::move(claim), "sts", request, target, key);
}

Signature authenticate_form(const Fields& fields, const sigv4::AccessKey& key) {
  const auto field = [&fields](const std::string& name) {
    if (const auto value = find(fields, platform::lower_case(name))) return std::string(*value);
    throw Error(Code::invalid_argument,
                "Bucket POST must contain a field named '" + name + "'. If it is specified, put it before the file.",
                {{"ArgumentName", name}});
  };
  const bool is_v4 =
      find(fields, "x-amz-algorithm") || find(fields, "x-amz-credential") || find(fields, "x-amz-signature");
  const bool is_v2 = find(fields, "awsaccesskeyid") || find(fields, "signature");
  if (!is_v4 && !is_v2) throw Error(Code::access_denied, "Access Denied: the form is not signed.");

  const std::string policy = field("policy");
  Claim claim{.malformed = Code::invalid_argument};
  Signature& signature = claim.signature;
  std::string right;
  if (is_v4) {
    if (field("X-Amz-Algorithm") != sigv4::kAlgorithm) {
      throw Error(claim.malformed, "X-Amz-Algorithm must be AWS4-HMAC-SHA256.");
    }
    claim.credential = field("X-Amz-Credential");
    signature.value = field("X-Amz-Signature");
    signature.time = field("X-Amz-Date");
    if (!platform::parse_basic_date(signature.time))
      throw Error(claim.malformed, "X-Amz-Date must be like 20261225T120000Z.");
    signature.signer = signer_for(key.secret, parse_credential(claim, "s3"));
    right = signature.signer->sign_policy(policy);
  } else {
    signature.access_key = field("AWSAccessKeyId");
    signature.value = field("Signature");
    right = sign_v2(key.secret, policy);
  }
  check_access_key(signature.access_key, key);
  if (!platform::same_secret(signature.value, right)) {
    throw wrong_signature({{"AWSAccessKeyId", signature.access_key}, {"StringToSign", policy}});
  }
  signature.presigned = true;
  signature.payload_hash = sigv4::kUnsignedPayload;
  return signature;
}

}  // namespace crowfly::http
