#include "gateway/catalog/postgres/dialect.h"

#include <boost/algorithm/string/replace.hpp>

namespace crowfly::gateway::sql {

std::string for_postgres(std::string_view text) {
  std::string translated;
  int parameters = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '?') {
      translated += text[at];
    } else if (at + 1 < text.size() && std::isdigit(static_cast<unsigned char>(text[at + 1])) != 0) {
      translated += '$';
    } else {
      translated += '$' + std::to_string(++parameters);
    }
  }

  constexpr std::string_view kHint = " INDEXED BY ";
  for (size_t at = translated.find(kHint); at != std::string::npos; at = translated.find(kHint, at)) {
    translated.erase(at, translated.find(' ', at + kHint.size()) - at);
  }
  boost::algorithm::replace_all(translated, "x''", "''::bytea");
  boost::algorithm::replace_all(translated, "CROSS JOIN", "JOIN");
  boost::algorithm::replace_all(translated, "sqlite_sequence", "sequences");
  return translated;
}

}  // namespace crowfly::gateway::sql
