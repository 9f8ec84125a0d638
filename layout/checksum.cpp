#include "layout/checksum.h"

// Compiled in, so that no node needs the library. GCC cannot follow its hints at the sanitizers' level of optimisation.
#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1
#include <openssl/evp.h>
#include <xxhash.h>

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
  static constexpr std::array<Traits, kS3Algorithms.size()> kTraits{{
      {"CRC32", "x-amz-checksum-crc32", 4},
      {"CRC32C", "x-amz-checksum-crc32c", 4},
      {"CRC64NVME", "x-amz-checksum-crc64nvme", 8},
      {"SHA1", "x-amz-checksum-sha1", 20},
      {"SHA256", "x-amz-checksum-sha256", 32},
      {"MD5", "x-amz-checksum-md5", 16},
      {"SHA512", "x-amz-checksum-sha512", 64},
      {"XXHASH64", "x-amz-checksum-xxhash64", 8},
      {"XXHASH3", "x-amz-checksum-xxhash3", 8},
      {"XXHASH128", "x-amz-checksum-xxhash128", 16},
  }};
  return kTraits.at(static_cast<size_t>(algorithm) - 1);
}

// Fetched once: OpenSSL 3 otherwise looks the algorithm up, under a lock, for each digest.
const EVP_MD* openssl_digest(Algorithm algorithm) {
  static const EVP_MD* const kSha1 = EVP_MD_fetch(nullptr, "SHA1", nullptr);
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  static const EVP_MD* const kMd5 = EVP_MD_fetch(nullptr, "MD5", nullptr);
  static const EVP_MD* const kSha512 = EVP_MD_fetch(nullptr, "SHA512", nullptr);
  if (algorithm == Algorithm::sha1) return kSha1;
  if (algorithm == Algorithm::sha512) return kSha512;
  return algorithm == Algorithm::sha256 ? kSha256 : kMd5;
}

std::string big_endian(uint64_t number, size_t bytes) {
  std::string digest(bytes, '\0');
  for (auto byte = digest.rbegin(); byte != digest.rend(); ++byte, number >>= 8) *byte = static_cast<char>(number);
  return digest;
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
  return {algorithm, big_endian(crc, digest_bytes(algorithm))};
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

struct Hasher::XxHash {
  XXH3_state_t third{};  // For both of its lengths.
  XXH64_state_t classic{};
};

Hasher::Hasher(Algorithm algorithm)
    : algorithm_(algorithm),
      xxhash_(nullptr, [](XxHash* state) { std::default_delete<XxHash>()(state); }),
      context_(nullptr, EVP_MD_CTX_free) {
  if (is_crc(algorithm)) return;
  if (algorithm >= Algorithm::xxhash64) {
    xxhash_.reset(std::make_unique<XxHash>().release());
    XXH64_reset(&xxhash_->classic, 0);
    XXH3_128bits_reset(&xxhash_->third);
    return;
  }
  context_.reset(EVP_MD_CTX_new());
  if (!context_ || EVP_DigestInit_ex(context_.get(), openssl_digest(algorithm), nullptr) != 1) {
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
    case Algorithm::xxhash64:
      XXH64_update(&xxhash_->classic, bytes.data(), bytes.size());
      break;
    case Algorithm::xxhash3:
    case Algorithm::xxhash128:
      XXH3_128bits_update(&xxhash_->third, bytes.data(), bytes.size());
      break;
    default:
      EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }
}

Checksum Hasher::finish() {
  if (is_crc(algorithm_)) return Checksum::of_crc(algorithm_, crc_);
  constexpr size_t kWord = sizeof(uint64_t);
  if (algorithm_ == Algorithm::xxhash64) return {algorithm_, big_endian(XXH64_digest(&xxhash_->classic), kWord)};
  if (algorithm_ == Algorithm::xxhash3) return {algorithm_, big_endian(XXH3_64bits_digest(&xxhash_->third), kWord)};
  if (algorithm_ == Algorithm::xxhash128) {
    const XXH128_hash_t hash = XXH3_128bits_digest(&xxhash_->third);
    return {algorithm_, big_endian(hash.high64, kWord) + big_endian(hash.low64, kWord)};
  }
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
