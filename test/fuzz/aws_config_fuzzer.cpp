// AWS's config files, and the command lines and headings in them.

#include <stdexcept>

#include "sdk/client/credentials/ini.h"
#include "sdk/client/credentials/shell_words.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace client::credentials;

std::string written(const std::string& heading, const Settings& settings, const char* line_end) {
  std::string text = '[' + heading + ']' + line_end;
  for (const auto& [name, value] : settings) {
    text += name + " = ";
    for (const char letter : value) text += letter == '\n' ? std::string(line_end) + "  " : std::string(1, letter);
    text += line_end;
  }
  return text;
}

std::string written(const IniFile& file, const char* line_end) {
  std::string text = written("DEFAULT", file.defaults, line_end);
  for (const auto& [name, settings] : file.sections) text += written(name, settings, line_end);
  return text;
}

bool run_file(std::string_view text) {
  IniFile file;
  try {
    file = parse_ini(text);
  } catch (const std::invalid_argument& error) {
    require(std::string_view(error.what()).starts_with("line "), "a refusal names the line");
    return false;
  }
  const std::string plain = written(file, "\n");
  for (const char* line_end : {"\n", "\r\n", "\r", "\n # a = b\n"}) {
    require(written(parse_ini(written(file, line_end)), "\n") == plain,
            "a file survives being written, whatever its line ends and comments");
  }
  for (const IniFile::Section& section : file.sections) {
    require(file.find(section.name) == file.with_defaults(section), "no two sections have one name");
    for (const auto& [name, value] : section.settings) {
      require(!value.starts_with('\n') || !parse_assignments(value).empty(), "what is nested holds settings");
    }
  }
  return true;
}

bool run_words(std::string_view text) {
  const auto words = shell_words(text);
  require(words || text.find_first_of("\"'\\") != text.npos, "only quotes and backslashes can be wrong");
  if (!words) return false;
  std::string quoted;
  for (const std::string& word : *words) {
    quoted += " '";
    for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    quoted += '\'';
  }
  require(shell_words(quoted) == words, "words survive being quoted");
  return true;
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const bool is_file = input.take<uint8_t>() % 2 == 0;
  const Fenced text(input.rest());
  return is_file ? run_file(text.view()) : run_words(text.view());
}

Strings seeds() {
  const std::string file = raw<uint8_t>(0);
  const std::string words = raw<uint8_t>(1);
  return {file + "[default]\naws_access_key_id = a\nAWS_SECRET_ACCESS_KEY: b=\n",
          file + "\xEF\xBB\xBF# c\r\n[DEFAULT]\r\na=b\r\n\r\n  c\r\n[profile 'a b'] ; c\r\n",
          file + "[services s]\ns3 =\n  endpoint_url = http://a.test\nsts =\n\ta=b",
          words + R"(get "a \"b\"" 'c d' e\ f '')"};
}

Strings dictionary() {
  return {"[DEFAULT]", "\n  ", "\r\n", " = ", "\u00A0", "\u3000", "\xC2\x85", "\xEF\xBB\xBF", "\\\""};
}

}  // namespace crowfly::fuzz
