#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace crowfly::layout {

// The numbers are stored in catalogs.
enum class Algorithm : uint8_t {
  crc32 = 1,
  crc32c = 2,
  crc64nvme = 3,
  sha1 = 4,
  sha256 = 5,
  md5 = 6,
  sha512 = 7,
  xxhash64 = 8,
  xxhash3 = 9,
  xxhash128 = 10
};

// S3 offers each as x-amz-checksum-*.
inline constexpr std::array kS3Algorithms{
    Algorithm::crc32, Algorithm::crc32c, Algorithm::crc64nvme, Algorithm::sha1,    Algorithm::sha256,
    Algorithm::md5,   Algorithm::sha512, Algorithm::xxhash64,  Algorithm::xxhash3, Algorithm::xxhash128};

std::string_view name(Algorithm algorithm);                    // "CRC32C"
std::string_view header_name(Algorithm algorithm);             // "x-amz-checksum-crc32c"
std::optional<Algorithm> s3_algorithm(std::string_view text);  // From its name, in any case.
size_t digest_bytes(Algorithm algorithm);
bool is_crc(Algorithm algorithm);

struct Checksum {
  Algorithm algorithm = Algorithm::crc32c;
  std::string digest;  // Raw bytes. A CRC or an xxHash is big-endian, as S3 sends it.

  static Checksum of_crc(Algorithm algorithm, uint64_t crc);
  bool operator==(const Checksum&) const = default;
};

// The CRC of two runs of bytes, one after the other. Requires the same CRC algorithm in both.
Checksum join(const Checksum& first, const Checksum& second, uint64_t second_bytes);

class Hasher {
 public:
  explicit Hasher(Algorithm algorithm);

  Algorithm algorithm() const { return algorithm_; }
  void update(std::span<const std::byte> bytes);
  Checksum finish();  // At most once.

 private:
  struct XxHash;

  Algorithm algorithm_;
  uint64_t crc_ = 0;
  std::unique_ptr<XxHash, void (*)(XxHash*)> xxhash_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Checksum checksum(Algorithm algorithm, std::span<const std::byte> bytes);

}  // namespace crowfly::layout
