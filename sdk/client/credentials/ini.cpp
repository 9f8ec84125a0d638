#include "sdk/client/credentials/ini.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "platform/text.h"

namespace crowfly::client::credentials {
namespace {

// All that Python's str.strip() removes.
constexpr auto kBlanks = std::to_array<std::string_view>(
    {" ",        "\t",     "\n",     "\v",     "\f",     "\r",     "\x1C",   "\x1D",   "\x1E",   "\x1F",
     "\xC2\x85", "\u00A0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007",   "\u2008", "\u2009", "\u200A", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"});

// Returns how many characters it took.
size_t take_indent(std::string_view& text) {
  for (size_t count = 0;; ++count) {
    const auto* blank = std::ranges::find_if(kBlanks, [&](std::string_view one) { return text.starts_with(one); });
    if (blank == kBlanks.end()) return count;
    text.remove_prefix(blank->size());
  }
}

std::string_view stripped(std::string_view text) {
  take_indent(text);
  while (true) {
    const auto* blank = std::ranges::find_if(kBlanks, [&](std::string_view one) { return text.ends_with(one); });
    if (blank == kBlanks.end()) return text;
    text.remove_suffix(blank->size());
  }
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

class IniParser {
 public:
  IniFile parse(std::string_view text) && {
    while (!text.empty()) {
      ++line_number_;
      read(take_line(text));
    }
    return std::move(file_);
  }

 private:
  void read(std::string_view line) {
    if (line.find('\0') != line.npos) refuse("it has a null byte, as UTF-16 does; save the file as UTF-8");
    const size_t indent = take_indent(line);
    line = stripped(line);
    if (line.empty()) {
      ++blank_lines_;
      return;
    }
    if (line.starts_with('#') || line.starts_with(';')) return;
    if (value_ != nullptr && indent > indent_) {
      continue_value(line);
    } else if (const size_t close = line.rfind(']'); line.starts_with('[') && close != line.npos && close > 1) {
      begin_section(std::string(line.substr(1, close - 1)));
    } else {
      begin_value(line);
      indent_ = indent;
    }
    blank_lines_ = 0;
  }

  void begin_section(const std::string& name) {
    value_ = nullptr;
    if (name == "DEFAULT") {
      section_ = &file_.defaults;
      return;
    }
    if (!section_names_.insert(name).second) refuse(fmt::format("the section [{}] appears twice; remove one", name));
    file_.sections.push_back({.name = name});
    section_ = &file_.sections.back().settings;
  }

  void begin_value(std::string_view line) {
    const size_t sign = line.find_first_of("=:");
    if (section_ == nullptr || sign == line.npos || sign == 0) {
      refuse("expected [a section], or name = value beneath one");
    }
    const auto [setting, is_new] =
        section_->emplace(platform::lower_case(stripped(line.substr(0, sign))), stripped(line.substr(sign + 1)));
    if (!is_new) refuse("the section has this setting already; remove one");
    value_ = &setting->second;
  }

  void continue_value(std::string_view line) {
    value_->append(blank_lines_ + 1, '\n').append(line);
    if (value_->starts_with('\n') && line.find('=') == line.npos) {
      refuse("expected name = value, since the line is indented beneath a setting that has no value");
    }
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw std::invalid_argument(fmt::format("line {}: {}", line_number_, why));
  }

  IniFile file_;
  std::set<std::string> section_names_;
  size_t line_number_ = 0;
  Settings* section_ = nullptr;
  std::string* value_ = nullptr;  // The latest of the section, which a line continues that is indented further.
  size_t indent_ = 0;             // Of the line that began it.
  size_t blank_lines_ = 0;
};

}  // namespace

Settings IniFile::with_defaults(const Section& section) const {
  Settings all = section.settings;
  all.insert(defaults.begin(), defaults.end());
  return all;
}

std::optional<Settings> IniFile::find(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &Section::name);
  return found == sections.end() ? std::nullopt : std::optional(with_defaults(*found));
}

IniFile parse_ini(std::string_view text) {
  // boto3 refuses a file with this mark, but it leaves no doubt about what the file says.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return IniParser().parse(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

Settings parse_assignments(std::string_view text) {
  Settings settings;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    const size_t sign = line.find('=');
    if (sign != line.npos) settings[std::string(stripped(line.substr(0, sign)))] = stripped(line.substr(sign + 1));
  }
  return settings;
}

}  // namespace crowfly::client::credentials
