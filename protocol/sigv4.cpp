#include "protocol/sigv4.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <stdexcept>

#include "platform/text.h"

namespace crowfly::sigv4 {
namespace {

constexpr size_t kDigestBytes = 32;
using Digest = std::array<unsigned char, kDigestBytes>;
using Mac = std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)>;

// Fetched once: OpenSSL 3 otherwise looks the algorithm up, under a lock, for each digest.
const EVP_MD* sha256() {
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return kSha256;
}

unsigned char* writable(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

const unsigned char* readable(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string hex(const Digest& digest) { return platform::to_hex(platform::chars_of(std::as_bytes(std::span(digest)))); }

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot compute an HMAC-SHA256");
}

Mac keyed_mac(std::string_view key) {
  static EVP_MAC* const kHmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  std::string digest = "SHA256";
  const std::array settings{OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                            OSSL_PARAM_construct_end()};
  Mac mac(kHmac == nullptr ? nullptr : EVP_MAC_CTX_new(kHmac), EVP_MAC_CTX_free);
  require(mac && EVP_MAC_init(mac.get(), readable(key), key.size(), settings.data()) == 1);
  return mac;
}

// Most text needs no escapes, and finding that out is quicker than encoding it.
std::string encode(std::string_view text, const boost::urls::grammar::lut_chars& kept) {
  return std::ranges::all_of(text, kept) ? std::string(text) : boost::urls::encode(text, kept);
}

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
  Digest digest{};
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, sha256(), nullptr);
  return hex(digest);
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::string digest(kDigestBytes, '\0');
  HMAC(sha256(), key.data(), static_cast<int>(key.size()), readable(message), message.size(), writable(digest),
       nullptr);
  return digest;
}

std::string encode_component(std::string_view text) { return encode(text, boost::urls::unreserved_chars); }

std::string encode_path(std::string_view path) {
  static constexpr auto kKept = boost::urls::unreserved_chars + '/';
  return encode(path, kKept);
}

std::string canonical_query(const Fields& query, std::optional<std::string_view> left_out) {
  Fields encoded;
  encoded.reserve(query.size());
  size_t length = 0;
  for (const auto& [name, value] : query) {
    if (name == left_out) continue;
    const auto& added = encoded.emplace_back(encode_component(name), encode_component(value));
    length += added.first.size() + added.second.size() + 2;
  }
  if (!std::ranges::is_sorted(encoded)) std::ranges::sort(encoded);
  std::string text;
  text.reserve(length);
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

Signer::Signer(std::string_view secret_key, const Scope& scope) : scope_(scope.text()) {
  std::string key = std::string("AWS4").append(secret_key);
  for (const std::string& step : {scope.date, scope.region, scope.service, std::string("aws4_request")}) {
    key = hmac_sha256(key, step);
  }
  keyed_ = keyed_mac(key);
}

std::string Signer::mac_hex(std::string_view message) const {
  const Mac mac(EVP_MAC_CTX_dup(keyed_.get()), EVP_MAC_CTX_free);
  Digest digest;
  size_t length = 0;
  require(mac && EVP_MAC_update(mac.get(), readable(message), message.size()) == 1 &&
          EVP_MAC_final(mac.get(), digest.data(), &length, digest.size()) == 1);
  return hex(digest);
}

std::string Signer::sign(std::string_view kind, std::string_view time, std::string_view subject) const {
  std::string text;
  text.reserve(320);
  text.append(kAlgorithm).append(kind).append("\n").append(time).append("\n");
  return mac_hex(text.append(scope_).append("\n").append(subject));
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

std::string Signer::sign_policy(std::string_view base64_policy) const { return mac_hex(base64_policy); }

std::string Signer::authorization(std::string_view access_key, std::string_view time, const Request& request) const {
  return std::string(kAlgorithm) + " Credential=" + std::string(access_key) + '/' + scope_ +
         ", SignedHeaders=" + signed_header_names(request.headers) +
         ", Signature=" + sign_request(time, canonical_request(request));
}

}  // namespace crowfly::sigv4
