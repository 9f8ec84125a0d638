#pragma once

// What each *_fuzzer.cpp defines, and what it works with. docs/internals/development.md says how to run them.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::fuzz {

using Strings = std::vector<std::string>;

// Checks the parser's properties on one input. Returns whether the parser accepted it.
bool run(std::string_view bytes);
// Where the search starts. Each must be accepted, so that a fuzzer cannot go blind unnoticed when its format changes.
Strings seeds();
Strings dictionary();

// Stops the program, naming the property, unless it holds.
void require(bool holds, const char* property);

template <class Struct>
std::string raw(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Takes values from the front of an input. Past its end are zeroes.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(size_t most) {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view until(std::string_view separator) {
    const std::string_view taken = bytes(rest_.find(separator));
    bytes(separator.size());
    return taken;
  }
  template <class Struct>
  Struct take() {
    std::array<char, sizeof(Struct)> copy{};
    bytes(copy.size()).copy(copy.data(), copy.size());
    return std::bit_cast<Struct>(copy);
  }
  template <class Struct>
  Struct peek() const {
    return Input(rest_).take<Struct>();
  }

  std::string_view rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

// One change to a text, as someone without the key might make it on the way. The default changes nothing.
struct Edit {
  uint16_t at = 0;
  uint8_t removed = 0;
  uint8_t added = 0;
  std::array<char, 28> text{};

  std::string applied_to(std::string original) const {
    return original.replace(at % (original.size() + 1), removed, text.data(), added % (text.size() + 1));
  }
};

// Cuts bytes into at most 100 pieces, none empty, whose sizes follow from the seed.
std::vector<std::string_view> split(std::string_view bytes, uint8_t seed);

// A copy with nothing after it, not even a NUL, so that AddressSanitizer sees a read past its end.
class Fenced {
 public:
  explicit Fenced(std::string_view text) : bytes_(text.begin(), text.end()) {}
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

}  // namespace crowfly::fuzz
