#pragma once

#include <optional>
#include <string>

#include "gateway/api/call.h"
#include "http/auth/aws_chunked.h"

namespace crowfly::gateway::api {

// A request's body without its framing, checked against every length, digest and signature that the request gives.
// Faults are thrown as Error, and those in the headers by the constructor, before any of the body is asked for.
class Payload {
 public:
  // On a CompleteMultipartUpload the x-amz-checksum-* headers are the object's, and not the body's.
  explicit Payload(Call& call, bool checksum_headers_apply = true);

  Call& call() const { return call_; }
  std::optional<uint64_t> size() const { return size_; }
  bool has_checksum() const { return expected_checksum_ || checksum_is_in_trailer_; }

  // Before the first read: compute these too. A checksum that the request gives must be of `required`.
  void compute_for_storage(std::optional<layout::Algorithm> required);

  // 0 at the end. It may use all of the buffer, whatever it returns.
  Task<size_t> read(std::span<std::byte> buffer);
  // Requires that all of it has been read, or `size()` bytes.
  Task<Summary> finish();

 private:
  void read_digest_headers(bool has_trailer);
  void take_trailer(const Fields& trailer);
  // Then one pass serves the signature too.
  bool checksum_is_sha256() const { return checksum_ && checksum_->algorithm() == layout::Algorithm::sha256; }

  Call& call_;
  std::optional<uint64_t> size_;
  uint64_t received_ = 0;
  std::optional<http::ChunkDecoder> decoder_;
  std::optional<layout::Hasher> sha256_;
  std::optional<layout::Hasher> md5_;
  std::optional<layout::Hasher> checksum_;
  std::optional<std::string> expected_md5_;
  std::optional<layout::Checksum> expected_checksum_;
  bool checksum_is_in_trailer_ = false;
};

inline constexpr size_t kMaxXmlBytes = 4 << 20;

// A whole XML or JSON body. The request is then authorised again, since the client may have taken its time.
Task<std::string> read_text(Payload& payload, size_t limit_bytes = kMaxXmlBytes);
Task<std::string> read_text(Call& call, size_t limit_bytes = kMaxXmlBytes);

}  // namespace crowfly::gateway::api
