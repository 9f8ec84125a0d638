#pragma once

// AWS Signature Version 4 as S3 uses it: paths are encoded once and never normalised.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct evp_mac_ctx_st;

namespace crowfly::sigv4 {

struct AccessKey {
  std::string id;
  std::string secret;
};

inline constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
inline constexpr std::string_view kUnsignedPayload = "UNSIGNED-PAYLOAD";
inline constexpr std::string_view kEmptyPayload = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

using Fields = std::vector<std::pair<std::string, std::string>>;

std::string sha256_hex(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view message);  // Raw bytes.

// Percent-encodes all but the unreserved characters; a path keeps its slashes too.
std::string encode_component(std::string_view text);
std::string encode_path(std::string_view path);

// Encoded and sorted. Also a valid query to send.
std::string canonical_query(const Fields& query, std::optional<std::string_view> left_out = std::nullopt);

struct Request {
  std::string_view method;
  std::string encoded_path;
  std::string canonical_query;
  Fields headers;  // The signed ones: names in lower case and in order; a name may repeat.
  std::string_view payload_hash;
};

std::string canonical_request(const Request& request);
std::string signed_header_names(const Fields& headers);

struct Scope {
  std::string date;  // 20261225
  std::string region;
  std::string service = "s3";

  std::string text() const { return date + '/' + region + '/' + service + "/aws4_request"; }
  bool operator==(const Scope&) const = default;
};

// A secret's key for one scope, worth keeping: making it costs more than signing does. `time` is like 20261225T120000Z.
class Signer {
 public:
  Signer(std::string_view secret_key, const Scope& scope);

  std::string sign_request(std::string_view time, std::string_view canonical_request) const;
  std::string sign_chunk(std::string_view time, std::string_view previous, std::string_view chunk_sha256_hex) const;
  std::string sign_trailer(std::string_view time, std::string_view previous, std::string_view trailer) const;
  std::string sign_policy(std::string_view base64_policy) const;  // Of a browser's form.

  // The value of the Authorization header.
  std::string authorization(std::string_view access_key, std::string_view time, const Request& request) const;

 private:
  std::string mac_hex(std::string_view message) const;
  std::string sign(std::string_view kind, std::string_view time, std::string_view subject) const;

  std::string scope_;
  std::shared_ptr<const evp_mac_ctx_st> keyed_;  // Copying it costs a third of what keying another does.
};

}  // namespace crowfly::sigv4
