#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "layout/error.h"

namespace crowfly::layout {

// The stored formats are sequences of unsigned LEB128 numbers, and of byte strings that such a number counts.
class BinaryWriter {
 public:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_.push_back(static_cast<char>(value | 0x80));
    out_.push_back(static_cast<char>(value));
  }
  void string(std::string_view raw) {
    number(raw.size());
    out_.append(raw);
  }
  size_t size() const { return out_.size(); }
  std::string take() { return std::move(out_); }

 private:
  std::string out_;
};

// Throws FormatError rather than read past the end.
class BinaryReader {
 public:
  explicit BinaryReader(std::string_view in) : in_(in) {}

  uint64_t number(uint64_t most = UINT64_MAX) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      // No writer ends a number with a needless zero, or gives it more than 64 bits.
      if ((shift > 0 && byte == 0) || (shift == 63 && byte > 1)) break;
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80 && value <= most) return value;
      if (byte < 0x80) break;
    }
    throw FormatError("a stored number is malformed or out of range");
  }
  std::string_view string() { return take(number()); }
  bool at_end() const { return in_.empty(); }

 private:
  std::string_view take(uint64_t count) {
    if (count > in_.size()) throw FormatError("a stored record is cut short");
    const std::string_view taken = in_.substr(0, count);
    in_.remove_prefix(count);
    return taken;
  }

  std::string_view in_;
};

}  // namespace crowfly::layout
