#pragma once

#include <cstddef>
#include <span>

#include "gateway/catalog/records.h"
#include "platform/async/task.h"

namespace crowfly::gateway {

// Where an upload's bytes come from.
class Source {
 public:
  virtual ~Source() = default;
  // A source that does not know its size gives the most that it may be, and lowers that in the fill() that finds its
  // end.
  virtual uint64_t size() const = 0;
  virtual Task<> fill(std::span<std::byte> buffer) = 0;  // All of it that lies within size(), or throws.
  // After the last byte. Throws unless they were what the sender said.
  virtual Task<Summary> finish() = 0;
  // If its bytes are ciphertext, the tags of the chunks from that offset on, as far as they have been filled.
  virtual std::span<const layout::Tag> tags_from(uint64_t) const { return {}; }
};

// Where a download's bytes go.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual Task<> write(std::span<const std::byte> bytes) = 0;
};

}  // namespace crowfly::gateway
