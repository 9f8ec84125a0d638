#include "gateway/catalog/postgres/dialect.h"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>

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

// The lateral subqueries, which OFFSET keeps whole, leave the planner no choice but to look each place up.
std::string for_many(std::string_view translated, Values like) {
  std::string text(translated);
  std::string arrays;
  std::string names;
  for (size_t i = 1; i <= like.size(); ++i) {
    arrays +=
        fmt::format("{}${}::{}[]", i > 1 ? ", " : "", i, like[i - 1].kind == Value::Kind::integer ? "bigint" : "bytea");
    names += fmt::format("v{}, ", i);
  }
  boost::algorithm::replace_all(text, "$", "given.v");
  const std::string given = fmt::format("unnest({}) WITH ORDINALITY AS given ({}place)", arrays, names);

  if (text.starts_with("SELECT")) {
    return fmt::format("SELECT found.*, place FROM {}, LATERAL ({} OFFSET 0) AS found", given, text);
  }
  if (text.starts_with("DELETE")) {
    return fmt::format(
        "DELETE FROM {} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {}, LATERAL (SELECT ctid {} OFFSET 0) AS found))",
        table_written_by(text), given, text.substr(text.find("FROM")));
  }
  constexpr std::string_view kValues = "VALUES (";
  const size_t values = text.find(kValues);
  text.replace(text.find(')', values), 1, " FROM " + given);
  return text.replace(values, kValues.size(), "SELECT ");
}

std::set<std::string> words_in(std::string_view text) {
  std::set<std::string> words;
  boost::algorithm::split(words, text, [](unsigned char one) { return std::islower(one) == 0 && one != '_'; });
  words.insert(table_written_by(text));
  words.erase("");
  return words;
}

std::string table_written_by(std::string_view text) {
  if (text.starts_with("SELECT move_extent(")) return "extents";
  for (const std::string_view verb : {"INSERT INTO ", "UPDATE ", "DELETE FROM "}) {
    if (text.starts_with(verb)) return std::string(text.substr(verb.size(), text.find(' ', verb.size()) - verb.size()));
  }
  return {};
}

}  // namespace crowfly::gateway::sql
