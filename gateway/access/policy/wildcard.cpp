#include "gateway/access/policy/wildcard.h"

#include <cstring>

namespace crowfly::gateway::access {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

// How much of the text's start a piece without stars takes.
size_t length_at_start(std::string_view piece, std::string_view text) {
  size_t at = 0;
  for (const char letter : piece) {
    if (at == text.size() || (letter == '?' ? continues_a_character(text[at]) : letter != text[at])) return kNowhere;
    ++at;
    while (letter == '?' && at < text.size() && continues_a_character(text[at])) ++at;
  }
  return at;
}

size_t end_of_first(std::string_view piece, std::string_view text) {
  if (piece.empty()) return 0;
  if (piece.find('?') == kNowhere) {
    // In linear time, unlike string_view's own search.
    const void* found = text.empty() ? nullptr : memmem(text.data(), text.size(), piece.data(), piece.size());
    return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data() + piece.size();
  }
  for (size_t start = 0; start + piece.size() <= text.size(); ++start) {
    if (const size_t length = length_at_start(piece, text.substr(start)); length != kNowhere) return start + length;
  }
  return kNowhere;
}

bool is_at_end(std::string_view piece, std::string_view text) {
  for (; !piece.empty(); piece.remove_suffix(1), text.remove_suffix(1)) {
    while (piece.back() == '?' && !text.empty() && continues_a_character(text.back())) text.remove_suffix(1);
    if (text.empty() || (piece.back() != '?' && piece.back() != text.back())) return false;
  }
  return true;
}

}  // namespace

// Each piece between two stars takes the first place that it fits, which leaves the most for the rest.
bool matches(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  size_t taken = length_at_start(pattern.substr(0, star), text);
  if (star == kNowhere) return taken == text.size();
  while (taken != kNowhere) {
    text.remove_prefix(taken);
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == kNowhere) return is_at_end(pattern, text);
    taken = end_of_first(pattern.substr(0, star), text);
  }
  return false;
}

}  // namespace crowfly::gateway::access
