#include "layout/checksum.h"

#include <openssl/evp.h>

#include <boost/algorithm/string/predicate.hpp>
#include <cassert>
#include <stdexcept>

#include "layout/crc.h"

namespace crowfly::layout {
namespace {

struct Traits {
  std::string_view name;
  std::string_view header;
  size_t digest_bytes;
};

const Traits& traits(Algorithm algorithm) {
  static constexpr std::array<Traits, 6> kTraits{{
      {"CRC32", "x-amz-checksum-crc32", 4},
      {"CRC32C", "x-amz-checksum-crc32c", 4},
      {"CRC64NVME", "x-amz-checksum-crc64nvme", 8},
      {"SHA1", "x-amz-checksum-sha1", 20},
      {"SHA256", "x-amz-checksum-sha256", 32},
      {"MD5", "content-md5", 16},
  }};
  return kTraits.at(static_cast<size_t>(algorithm) - 1);
}

// Fetched once: OpenSSL 3 otherwise looks the algorithm up, under a lock, for each digest.
const EVP_MD* openssl_digest(Algorithm algorithm) {
  static const EVP_MD* const kSha1 = EVP_MD_fetch(nullptr, "SHA1", nullptr);
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  static const EVP_MD* const kMd5 = EVP_MD_fetch(nullptr, "MD5", nullptr);
  if (algorithm == Algorithm::sha1) return kSha1;
  return algorithm == Algorithm::sha256 ? kSha256 : kMd5;
}

uint64_t crc_of(const Checksum& checksum) {
  uint64_t crc = 0;
  for (const char byte : checksum.digest) crc = crc << 8 | static_cast<unsigned char>(byte);
  return crc;
}

}  // namespace

std::string_view name(Algorithm algorithm) { return traits(algorithm).name; }
std::string_view header_name(Algorithm algorithm) { return traits(algorithm).header; }
size_t digest_bytes(Algorithm algorithm) { return traits(algorithm).digest_bytes; }
bool is_crc(Algorithm algorithm) { return algorithm <= Algorithm::crc64nvme; }

std::optional<Algorithm> s3_algorithm(std::string_view text) {
  for (const Algorithm algorithm : kS3Algorithms) {
    if (boost::algorithm::iequals(name(algorithm), text, std::locale::classic())) return algorithm;
  }
  return std::nullopt;
}

Checksum Checksum::of_crc(Algorithm algorithm, uint64_t crc) {
  std::string digest(digest_bytes(algorithm), '\0');
  for (auto byte = digest.rbegin(); byte != digest.rend(); ++byte, crc >>= 8) *byte = static_cast<char>(crc);
  return {algorithm, digest};
}

Checksum join(const Checksum& first, const Checksum& second, uint64_t second_bytes) {
  assert(first.algorithm == second.algorithm && is_crc(first.algorithm));
  const uint64_t left = crc_of(first);
  const uint64_t right = crc_of(second);
  switch (first.algorithm) {
    case Algorithm::crc32:
      return Checksum::of_crc(first.algorithm, join_crc32(left, right, second_bytes));
    case Algorithm::crc32c:
      return Checksum::of_crc(first.algorithm, join_crc32c(left, right, second_bytes));
    default:
      return Checksum::of_crc(first.algorithm, join_crc64nvme(left, right, second_bytes));
  }
}

Hasher::Hasher(Algorithm algorithm)
    : algorithm_(algorithm), context_(is_crc(algorithm) ? nullptr : EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!is_crc(algorithm) && (!context_ || EVP_DigestInit_ex(context_.get(), openssl_digest(algorithm), nullptr) != 1)) {
    throw std::runtime_error("OpenSSL does not offer " + std::string(name(algorithm)));
  }
}

void Hasher::update(std::span<const std::byte> bytes) {
  switch (algorithm_) {
    case Algorithm::crc32:
      crc_ = crc32(bytes, crc_);
      break;
    case Algorithm::crc32c:
      crc_ = crc32c(bytes, crc_);
      break;
    case Algorithm::crc64nvme:
      crc_ = crc64nvme(bytes, crc_);
      break;
    default:
      EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }
}

Checksum Hasher::finish() {
  if (is_crc(algorithm_)) return Checksum::of_crc(algorithm_, crc_);
  std::string digest(digest_bytes(algorithm_), '\0');
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return {algorithm_, digest};
}

Checksum checksum(Algorithm algorithm, std::span<const std::byte> bytes) {
  Hasher hasher(algorithm);
  hasher.update(bytes);
  return hasher.finish();
}

}  // namespace crowfly::layout
