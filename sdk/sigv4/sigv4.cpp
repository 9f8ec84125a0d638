#include "sdk/sigv4/sigv4.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

namespace crowfly::sigv4 {
namespace {

constexpr size_t kDigestBytes = 32;

// Fetched once: OpenSSL 3 otherwise looks the algorithm up, under a lock, for each digest.
const EVP_MD* sha256() {
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return kSha256;
}

unsigned char* writable(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

// Without leading or trailing blanks, and with each inner run of them as one space.
void append_trimmed(std::string& out, std::string_view value) {
  const size_t start = out.size();
  bool gap = false;
  for (const char letter : value) {
    if (letter == ' ' || letter == '\t') {
      gap = out.size() > start;
      continue;
    }
    if (std::exchange(gap, false)) out += ' ';
    out += letter;
  }
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  EVP_Digest(bytes.data(), bytes.size(), writable(digest), nullptr, sha256(), nullptr);
  return boost::algorithm::hex_lower(digest);
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string digest(kDigestBytes, '\0');
  HMAC(sha256(), key.data(), static_cast<int>(key.size()), reinterpret_cast<const unsigned char*>(message.data()),
       message.size(), writable(digest), nullptr);
  return digest;
}

std::string encode_component(std::string_view text) { return boost::urls::encode(text, boost::urls::unreserved_chars); }

std::string encode_path(std::string_view path) {
  static constexpr auto kKept = boost::urls::unreserved_chars + '/';
  return boost::urls::encode(path, kKept);
}

std::string canonical_query(const Fields& query) {
  Fields encoded;
  for (const auto& [name, value] : query) encoded.emplace_back(encode_component(name), encode_component(value));
  std::sort(encoded.begin(), encoded.end());
  std::string text;
  for (const auto& [name, value] : encoded) text.append(text.empty() ? "" : "&").append(name).append("=").append(value);
  return text;
}

std::string signed_header_names(const Fields& headers) {
  std::string names;
  for (size_t i = 0; i < headers.size(); ++i) {
    if (i == 0 || headers[i].first != headers[i - 1].first) names.append(i == 0 ? "" : ";").append(headers[i].first);
  }
  return names;
}

std::string canonical_request(const Request& request) {
  std::string text;
  text.reserve(512);
  text.append(request.method).append("\n").append(request.encoded_path).append("\n").append(request.canonical_query);
  for (size_t i = 0; i < request.headers.size(); ++i) {
    const auto& [name, value] = request.headers[i];
    if (i > 0 && name == request.headers[i - 1].first) {
      text += ',';
    } else {
      text.append("\n").append(name).append(":");
    }
    append_trimmed(text, value);
  }
  text.append("\n\n").append(signed_header_names(request.headers)).append("\n").append(request.payload_hash);
  return text;
}

Signer::Signer(std::string_view secret_key, const Scope& scope)
    : scope_(scope.text()), key_(std::string("AWS4").append(secret_key)) {
  for (const std::string& step : {scope.date, scope.region, scope.service, std::string("aws4_request")}) {
    key_ = hmac_sha256(key_, step);
  }
}

std::string Signer::sign(std::string_view kind, std::string_view time, std::string_view subject) const {
  std::string text(kAlgorithm);
  text.append(kind).append("\n").append(time).append("\n").append(scope_).append("\n").append(subject);
  return boost::algorithm::hex_lower(hmac_sha256(key_, text));
}

std::string Signer::sign_request(std::string_view time, std::string_view canonical_request) const {
  return sign("", time, sha256_hex(canonical_request));
}

std::string Signer::sign_chunk(std::string_view time, std::string_view previous,
                               std::string_view chunk_sha256_hex) const {
  return sign("-PAYLOAD", time,
              std::string(previous).append("\n").append(kEmptyPayload).append("\n").append(chunk_sha256_hex));
}

std::string Signer::sign_trailer(std::string_view time, std::string_view previous, std::string_view trailer) const {
  return sign("-TRAILER", time, std::string(previous).append("\n").append(sha256_hex(trailer)));
}

std::string Signer::sign_policy(std::string_view base64_policy) const {
  return boost::algorithm::hex_lower(hmac_sha256(key_, base64_policy));
}

std::string Signer::authorization(std::string_view access_key, std::string_view time, const Request& request) const {
  return std::string(kAlgorithm) + " Credential=" + std::string(access_key) + '/' + scope_ +
         ", SignedHeaders=" + signed_header_names(request.headers) +
         ", Signature=" + sign_request(time, canonical_request(request));
}

}  // namespace crowfly::sigv4
