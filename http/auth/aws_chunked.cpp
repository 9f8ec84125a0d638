#include "http/auth/aws_chunked.h"

#include <algorithm>
#include <cstring>

#include "http/auth/steps.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

constexpr size_t kMaxLineBytes = 4096;
constexpr std::string_view kSignatureExtension = ";chunk-signature=";

Error malformed_chunk(const std::string& what) {
  return {Code::invalid_request, "The aws-chunked body is malformed: " + what};
}

}  // namespace

ChunkDecoder::ChunkDecoder(const Signature* signature, bool has_trailer)
    : signature_(signature), has_trailer_(has_trailer), previous_signature_(signature ? signature->value : "") {}

size_t ChunkDecoder::decode(std::span<std::byte> buffer) {
  size_t decoded = 0;
  for (size_t at = 0; at < buffer.size();) {
    if (state_ == State::data) {
      const auto data = buffer.subspan(at, std::min<uint64_t>(data_left_, buffer.size() - at));
      if (hasher_) hasher_->update(data);
      if (decoded != at) std::memmove(&buffer[decoded], data.data(), data.size());
      decoded += data.size();
      at += data.size();
      data_left_ -= data.size();
      if (data_left_ == 0) state_ = State::data_end;
      continue;
    }
    line_.push_back(static_cast<char>(buffer[at++]));
    if (line_.size() > kMaxLineBytes) throw malformed_chunk("a chunk's header, or the trailer, is over 4 KiB.");
    if (state_ != State::trailer && line_.back() == '\n') end_line();
  }
  return decoded;
}

void ChunkDecoder::end_line() {
  if (!line_.ends_with("\r\n")) throw malformed_chunk("a line does not end with CRLF.");
  line_.resize(line_.size() - 2);
  if (state_ == State::header) {
    start_chunk();
  } else {
    if (!line_.empty()) throw malformed_chunk("a chunk is longer than its header says.");
    end_chunk();
    state_ = State::header;
  }
  line_.clear();
}

void ChunkDecoder::start_chunk() {
  const std::string_view line = line_;
  const std::string_view extension = line.substr(std::min(line.size(), line.find(';')));
  const auto size = platform::parse_number(line.substr(0, line.size() - extension.size()), 16);
  if (!size) throw malformed_chunk("a chunk does not start with its size in hex.");
  if (signature_ != nullptr) {
    if (!extension.starts_with(kSignatureExtension)) throw wrong_signature();
    chunk_signature_ = extension.substr(kSignatureExtension.size());
    hasher_.emplace(layout::Algorithm::sha256);
  }
  data_left_ = *size;
  state_ = data_left_ > 0 ? State::data : State::trailer;
  if (data_left_ == 0) end_chunk();
}

void ChunkDecoder::end_chunk() {
  if (signature_ == nullptr) return;
  previous_signature_ =
      signature_->signer->sign_chunk(signature_->time, previous_signature_, platform::to_hex(hasher_->finish().digest));
  if (!platform::same_secret(chunk_signature_, previous_signature_)) throw wrong_signature();
}

Fields ChunkDecoder::finish() {
  if (state_ != State::trailer) throw Error(Code::incomplete_body, "The aws-chunked body ends before its last chunk.");
  std::replace(line_.begin(), line_.end(), '\r', '\n');  // Clients end these lines in every possible way.
  Fields trailer;
  std::string signed_text;
  std::string trailer_signature;
  for (const std::string_view line : platform::split_list(line_, '\n')) {
    const auto parts = platform::split_list(line, ':');
    if (!has_trailer_ || parts.size() != 2) {
      throw Error(Code::malformed_trailer, "What follows the last chunk is not a trailer of the declared form.");
    }
    const std::string name = platform::lower_case(parts[0]);
    if (name == "x-amz-trailer-signature") {
      trailer_signature = parts[1];
    } else {
      trailer.emplace_back(name, parts[1]);
      signed_text.append(name).append(":").append(parts[1]).append("\n");
    }
  }
  if (signature_ != nullptr && has_trailer_ &&
      !platform::same_secret(trailer_signature,
                             signature_->signer->sign_trailer(signature_->time, previous_signature_, signed_text))) {
    throw wrong_signature();
  }
  return trailer;
}

}  // namespace crowfly::http
