#include "sdk/client/credentials/stray_characters.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

namespace crowfly::client::credentials {
namespace {

struct Stray {
  std::string_view text;
  std::string_view name;
};

constexpr auto kStrayAnywhere = std::to_array<Stray>({
    {"\r", "a carriage return, as a Windows line end leaves"},
    {"\n", "a line break, as when the next line is indented"},
    {" #", "# and a comment after it"},
    {"\t#", "# and a comment after it"},
    {" ;", "; and a comment after it"},
    {"\t;", "; and a comment after it"},
    {"\t", "a tab"},
    {"\u00A0", "a no-break space (U+00A0)"},
    {"\u202F", "a narrow no-break space (U+202F)"},
    {"\u200B", "a zero-width space (U+200B)"},
    {"\uFEFF", "a byte order mark (U+FEFF)"},
    {"\u2018", "a curly quote (U+2018)"},
    {"\u2019", "a curly quote (U+2019)"},
    {"\u201C", "a curly quote (U+201C)"},
    {"\u201D", "a curly quote (U+201D)"},
});

// A secret that someone chose may well have these in its middle.
constexpr auto kStrayAtAnEnd = std::to_array<Stray>({
    {"\"", "a quote (\")"},
    {"'", "a quote (')"},
    {"`", "a backquote (`)"},
    {" ", "a space"},
    {",", "a comma (,)"},
    {";", "a semicolon (;)"},
    {"<", "an angle bracket (<)"},
});

std::string stray_in(std::string_view key, bool may_be_a_phrase) {
  for (const auto& [text, name] : kStrayAnywhere) {
    if (key.find(text) != key.npos) return std::string(name);
  }
  for (const auto& [text, name] : kStrayAtAnEnd) {
    if (key.starts_with(text)) return fmt::format("{} at its start", name);
    if (key.ends_with(text)) return fmt::format("{} at its end", name);
  }
  if (std::ranges::any_of(key, [](unsigned char letter) { return letter < ' ' || letter > '~'; })) {
    return "a character that is not printable ASCII";
  }
  if (const size_t at = key.find_first_of(" #;"); at != key.npos && !may_be_a_phrase) {
    return key[at] == ' ' ? "a space" : fmt::format("{} and a comment after it", key[at]);
  }
  return {};
}

}  // namespace

std::string describe_stray_characters(const Credentials& keys) {
  std::vector<std::string> findings;
  const auto examine = [&](const std::string& key, std::string_view name, std::string_view variable) {
    const std::string stray = stray_in(key, &key == &keys.secret_key);
    if (stray.empty()) return;
    const std::string from = keys.origin.empty() ? "" : " from " + keys.origin;
    findings.push_back(keys.origin == kEnvironment ? fmt::format("{} has {}", variable, stray)
                                                   : fmt::format("{}{} has {}", name, from, stray));
  };
  examine(keys.access_key, "the access key", "AWS_ACCESS_KEY_ID");
  examine(keys.secret_key, "the secret key", "AWS_SECRET_ACCESS_KEY");
  examine(keys.session_token, "the session token", "AWS_SESSION_TOKEN or AWS_SECURITY_TOKEN");
  if (findings.empty()) return {};
  return fmt::format("{}; that counts as part of the key, so remove it", fmt::join(findings, "; "));
}

}  // namespace crowfly::client::credentials
