#include "http/payload.h"

#include <array>

#include "http/checksum_headers.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

using layout::Algorithm;

constexpr std::string_view kSigned = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
constexpr std::string_view kSignedWithTrailer = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
constexpr std::string_view kUnsignedWithTrailer = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

Error wrong_length() {
  return {Code::incomplete_body,
          "The body is not of the length that Content-Length or x-amz-decoded-content-length gives."};
}

}  // namespace

Payload::Payload(Exchange& exchange, const Fields& headers, const Signature& signature, bool checksum_headers_apply)
    : exchange_(exchange), headers_(headers), signature_(signature) {
  const std::string& hash = signature.payload_hash;
  const bool has_trailer = hash == kSignedWithTrailer || hash == kUnsignedWithTrailer;
  const auto decoded_length = find(headers, "x-amz-decoded-content-length");
  if (has_trailer || hash == kSigned) {
    decoder_.emplace(hash == kUnsignedWithTrailer ? nullptr : &signature, has_trailer);
    if (!decoded_length)
      throw Error(Code::missing_content_length, "An aws-chunked body needs x-amz-decoded-content-length.");
  } else if (hash.size() == 2 * digest_bytes(Algorithm::sha256) && platform::from_hex(hash)) {
    sha256_.emplace(Algorithm::sha256);
  } else if (hash != sigv4::kUnsignedPayload) {
    throw invalid_argument(
        "x-amz-content-sha256", hash,
        "x-amz-content-sha256 must be UNSIGNED-PAYLOAD, a STREAMING- form of SigV4, or a SHA-256 in hex.");
  }

  // With a decoded length that differs from its own, a body has framing that nothing here would take off.
  size_ = exchange.request().content_length;
  if (decoded_length) {
    const auto length = platform::parse_number(*decoded_length);
    if (!length || (!decoder_ && size_ && size_ != length)) {
      throw invalid_argument(
          "x-amz-decoded-content-length", *decoded_length,
          "x-amz-decoded-content-length must be a number, and x-amz-content-sha256 a STREAMING- form.");
    }
    size_ = length;
  }

  if (const auto md5 = find(headers, "content-md5")) {
    expected_md5_ = platform::from_base64(*md5).value_or("");
    if (expected_md5_->size() != digest_bytes(Algorithm::md5)) {
      throw Error(Code::invalid_digest, "The Content-MD5 you specified was invalid.");
    }
    md5_.emplace(Algorithm::md5);
  }
  if (checksum_headers_apply) read_digest_headers(has_trailer);
}

void Payload::read_digest_headers(bool has_trailer) {
  if (const auto given = claimed_checksum(headers_)) {
    if (given->composite_parts > 0) throw Error(Code::invalid_request, "A body's checksum cannot be composite.");
    expected_checksum_ = given->value;
    checksum_.emplace(given->value.algorithm);
  }
  if (const auto trailer = find(headers_, "x-amz-trailer")) {
    const std::string header = platform::lower_case(*trailer);
    const auto algorithm = algorithm_of_header(header);
    if (!algorithm && header.starts_with("x-amz-checksum-")) throw not_implemented(header);
    // The Java SDK names a checksum here even when it has sent it as a header.
    if (!algorithm || (checksum_ ? checksum_->algorithm() != algorithm : !has_trailer)) {
      throw Error(Code::invalid_request,
                  "x-amz-trailer must name the request's one checksum, and needs a STREAMING-...-TRAILER body.");
    }
    checksum_is_in_trailer_ = true;
    checksum_.emplace(*algorithm);
  }
  if (algorithm_named_in(headers_, "x-amz-sdk-checksum-algorithm") && !checksum_ && !signature_.presigned) {
    throw Error(Code::invalid_request,
                "x-amz-sdk-checksum-algorithm needs an x-amz-checksum-* or x-amz-trailer header.");
  }
}

void Payload::compute_for_storage(std::optional<Algorithm> required) {
  if (!required)
    required = checksum_ ? checksum_->algorithm() : algorithm_named_in(headers_, "x-amz-checksum-algorithm");
  if (checksum_ && checksum_->algorithm() != required) {
    throw Error(Code::invalid_request, "Checksum Type mismatch: the upload was created with " +
                                           std::string(name(*required)) + ", but the part has " +
                                           std::string(name(checksum_->algorithm())) + ".");
  }
  if (!checksum_) checksum_.emplace(required.value_or(Algorithm::crc64nvme));  // As S3 does.
  if (!md5_) md5_.emplace(Algorithm::md5);
}

Task<size_t> Payload::read(std::span<std::byte> buffer) {
  size_t bytes = 0;
  while (bytes == 0) {
    bytes = co_await exchange_.read(buffer);
    if (bytes == 0) break;
    if (decoder_) bytes = decoder_->decode(buffer.first(bytes));
  }
  received_ += bytes;
  if (size_ && (received_ > *size_ || (bytes == 0 && received_ < *size_))) throw wrong_length();
  for (auto* hasher : {&md5_, &checksum_}) {
    if (*hasher) (*hasher)->update(buffer.first(bytes));
  }
  if (sha256_ && !checksum_is_sha256()) sha256_->update(buffer.first(bytes));
  co_return bytes;
}

void Payload::take_trailer(const Fields& trailer) {
  if (trailer.empty() && expected_checksum_) return;
  if (trailer.size() != (checksum_is_in_trailer_ ? 1 : 0) ||
      (checksum_is_in_trailer_ && trailer[0].first != header_name(checksum_->algorithm()))) {
    throw Error(Code::malformed_trailer, "The trailer is not the one that x-amz-trailer names.");
  }
  if (!checksum_is_in_trailer_) return;
  layout::Checksum given = parse_checksum(checksum_->algorithm(), trailer[0].second);
  if (expected_checksum_ && given != expected_checksum_)
    throw Error(Code::bad_digest, "The header and the trailer give different checksums.");
  expected_checksum_ = std::move(given);
}

Task<Digests> Payload::finish() {
  std::array<std::byte, 256> rest;
  co_await read(rest);  // Any framing that is left; it throws at more than that.
  if (decoder_) take_trailer(decoder_->finish());

  Digests digests{received_};
  if (checksum_) digests.checksum = checksum_->finish();
  if (sha256_ && (checksum_is_sha256() ? *digests.checksum : sha256_->finish()).digest !=
                     platform::from_hex(signature_.payload_hash)) {
    throw Error(Code::content_sha256_mismatch,
                "The provided 'x-amz-content-sha256' header does not match what was computed.");
  }
  if (md5_) {
    digests.md5 = md5_->finish().digest;
    if (expected_md5_ && digests.md5 != *expected_md5_) {
      throw Error(Code::bad_digest, "The Content-MD5 you specified did not match what we received.");
    }
  }
  if (expected_checksum_ && *digests.checksum != *expected_checksum_) {
    throw Error(Code::bad_digest, "The " + std::string(name(checksum_->algorithm())) +
                                      " you specified did not match the calculated checksum.");
  }
  co_return digests;
}

}  // namespace crowfly::http
