#pragma once

#include <optional>
#include <string>

#include "http/auth/aws_chunked.h"

namespace crowfly::http {

struct Digests {
  uint64_t size = 0;
  std::string md5;  // Raw bytes. Empty unless it was computed.
  std::optional<layout::Checksum> checksum;
};

// A request's body without its framing, checked against every length, digest and signature that the request gives.
// Faults are thrown as Error, and those in the headers by the constructor, before any of the body is asked for.
class Payload {
 public:
  // On a CompleteMultipartUpload the x-amz-checksum-* headers are the object's, and not the body's.
  // `headers` has one for each name. The first three arguments outlive this.
  Payload(Exchange& exchange, const Fields& headers, const Signature& signature, bool checksum_headers_apply = true);

  std::optional<uint64_t> size() const { return size_; }
  bool has_checksum() const { return expected_checksum_ || checksum_is_in_trailer_; }

  // Before the first read: compute these too. A checksum that the request gives must be of `required`.
  void compute_for_storage(std::optional<layout::Algorithm> required);

  // 0 at the end. It may use all of the buffer, whatever it returns.
  Task<size_t> read(std::span<std::byte> buffer);
  // Requires that all of it has been read, or `size()` bytes.
  Task<Digests> finish();

 private:
  void read_digest_headers(bool has_trailer);
  void take_trailer(const Fields& trailer);
  // Then one pass serves the signature too.
  bool checksum_is_sha256() const { return checksum_ && checksum_->algorithm() == layout::Algorithm::sha256; }

  Exchange& exchange_;
  const Fields& headers_;
  const Signature& signature_;
  std::optional<uint64_t> size_;
  uint64_t received_ = 0;
  std::optional<ChunkDecoder> decoder_;
  std::optional<layout::Hasher> sha256_;
  std::optional<layout::Hasher> md5_;
  std::optional<layout::Hasher> checksum_;
  std::optional<std::string> expected_md5_;
  std::optional<layout::Checksum> expected_checksum_;
  bool checksum_is_in_trailer_ = false;
};

}  // namespace crowfly::http
