#include "sdk/client/credentials/shell_words.h"

namespace crowfly::client::credentials {

std::optional<std::vector<std::string>> shell_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  std::optional<char> quote;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (!quote && std::string_view(" \t\r\n").find(letter) != std::string_view::npos) {
      is_in_word = false;
      continue;
    }
    if (!is_in_word) words.emplace_back();
    is_in_word = true;
    if (letter == quote) {
      quote.reset();
    } else if (!quote && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (letter == '\\' && quote != '\'') {
      if (++at == text.size()) return std::nullopt;
      if (quote && text[at] != '"' && text[at] != '\\') words.back() += '\\';
      words.back() += text[at];
    } else {
      words.back() += letter;
    }
  }
  if (quote) return std::nullopt;
  return words;
}

}  // namespace crowfly::client::credentials
