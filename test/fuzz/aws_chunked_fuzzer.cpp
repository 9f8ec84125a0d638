// aws-chunked bodies: any bytes at all, and a body framed and signed as a client would, then edited.

#include <charconv>

#include "http/auth/aws_chunked.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace protocol;

enum Flag : uint8_t { kSigned = 1, kTrailer = 2, kFramedHere = 4 };

struct Decoded {
  std::string payload;
  Fields trailer;
  std::string refusal;

  bool operator==(const Decoded&) const = default;
};

const http::Signature& signature() {
  static const http::Signature kSignature{
      .signer = std::make_shared<sigv4::Signer>("secret", sigv4::Scope{"20261225", "us-east-1"}),
      .time = "20261225T120000Z",
      .value = std::string(64, '0')};
  return kSignature;
}

Decoded decode(const std::vector<std::string_view>& pieces, uint8_t flags) try {
  http::ChunkDecoder decoder((flags & kSigned) != 0 ? &signature() : nullptr, (flags & kTrailer) != 0);
  Decoded decoded;
  for (const std::string_view piece : pieces) {
    std::vector<char> buffer(piece.begin(), piece.end());
    const size_t bytes = decoder.decode(std::as_writable_bytes(std::span(buffer)));
    require(bytes <= buffer.size(), "the payload lies within the buffer");
    decoded.payload.append(buffer.data(), bytes);
  }
  decoded.trailer = decoder.finish();
  return decoded;
} catch (const Error& error) {
  return {.refusal = error.what()};
}

std::string frame(std::vector<std::string_view> chunks, const Fields& trailer, uint8_t flags) {
  const sigv4::Signer& signer = *signature().signer;
  std::string previous = signature().value;
  std::string body;
  chunks.emplace_back();
  for (const std::string_view chunk : chunks) {
    std::array<char, 16> size{};
    body.append(size.data(), std::to_chars(size.data(), size.data() + size.size(), chunk.size(), 16).ptr);
    if ((flags & kSigned) != 0) {
      previous = signer.sign_chunk(signature().time, previous, sigv4::sha256_hex(chunk));
      body.append(";chunk-signature=").append(previous);
    }
    body.append("\r\n").append(chunk).append(chunk.empty() ? "" : "\r\n");
  }
  std::string signed_text;
  for (const auto& [name, value] : trailer) {
    body.append(name).append(":").append(value).append("\r\n");
    signed_text.append(name).append(":").append(value).append("\n");
  }
  if ((flags & kSigned) != 0 && (flags & kTrailer) != 0) {
    body += "x-amz-trailer-signature:" + signer.sign_trailer(signature().time, previous, signed_text) + "\r\n";
  }
  return body + "\r\n";
}

Decoded decode_both_ways(std::string_view body, uint8_t flags, uint8_t seed) {
  Decoded whole = decode({body}, flags);
  require(decode(split(body, seed), flags) == whole, "the result is the same however the body is split");
  return whole;
}

Fields trailer_for(uint8_t flags) {
  return (flags & kTrailer) != 0 ? Fields{{"x-amz-checksum-crc32", "AAAAAA=="}} : Fields{};
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const auto flags = input.take<uint8_t>();
  const auto seed = input.take<uint8_t>();
  if ((flags & kFramedHere) == 0) {
    const Decoded decoded = decode_both_ways(input.rest(), flags, seed);
    if (!decoded.refusal.empty()) return false;
    require((flags & kSigned) == 0 || decoded.payload == "payload", "only the signed seed's payload is accepted");
    require((flags & kTrailer) != 0 || decoded.trailer.empty(), "a trailer is taken only if declared");
    require(decode({frame(split(decoded.payload, seed), {}, 0)}, 0).payload == decoded.payload,
            "a payload survives being framed again");
    return true;
  }
  const auto edit = input.take<Edit>();
  const Decoded sent{std::string(input.rest()), trailer_for(flags)};
  const std::string body = frame(split(sent.payload, seed % 4 + 6), sent.trailer, flags);
  require(decode({body}, flags) == sent, "a client's body is decoded to what it sent");
  const Decoded edited = decode_both_ways(edit.applied_to(body), flags, seed);
  require((flags & kSigned) == 0 || !edited.refusal.empty() || edited == sent, "no edit changes what was signed");
  return edited.refusal.empty();
}

Strings seeds() {
  Strings all;
  for (uint8_t flags = 0; flags < kFramedHere; ++flags) {
    all.push_back(raw(flags) + '\0' + frame({"pay", "load"}, trailer_for(flags), flags));
    all.push_back(raw<uint8_t>(flags | kFramedHere) + '\0' + raw(Edit{}) + "payload");
  }
  all.push_back(raw(kTrailer) + '\0' + "0\r\nname:" + std::string(4'080, 'v'));
  return all;
}

Strings dictionary() {
  return {"\r\n",
          "0\r\n",
          "\r\n\r\n",
          ";chunk-signature=",
          "x-amz-trailer-signature:",
          "x-amz-checksum-crc32:",
          "ffffffffffffffff",
          "10000000000000000"};
}

}  // namespace crowfly::fuzz
