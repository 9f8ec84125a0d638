#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "http/auth/authenticate.h"
#include "layout/checksum.h"

namespace crowfly::http {

// Takes the aws-chunked framing off a body, and checks the signatures in it. Faults are thrown as Error.
// A chunk's bytes come out before its signature is checked, so trust nothing until finish() has returned.
class ChunkDecoder {
 public:
  // `signature` is null for an unsigned body, and otherwise outlives this.
  ChunkDecoder(const Signature* signature, bool has_trailer);

  // Decodes the body's next bytes in place. Returns how many payload bytes now start the buffer.
  size_t decode(std::span<std::byte> buffer);

  // At the body's end. Returns the trailer, names in lower case.
  Fields finish();

 private:
  enum class State { header, data, data_end, trailer };

  void end_line();
  void start_chunk();
  void end_chunk();

  const Signature* signature_;
  const bool has_trailer_;
  State state_ = State::header;
  std::string line_;  // In State::trailer, all of that.
  uint64_t data_left_ = 0;
  std::optional<layout::Hasher> hasher_;
  std::string chunk_signature_;
  std::string previous_signature_;
};

}  // namespace crowfly::http
