#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <numeric>

#include "platform/stray_arguments.h"
#include "sdk/cli/arguments.h"

namespace crowfly::cli {
namespace {

// Levenshtein's.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t changed = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({changed, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::vector<const CLI::App*> commands_of(const CLI::App& parent) {
  return parent.get_subcommands([](const CLI::App*) { return true; });
}

std::string advice_for(const CLI::App& parent, const std::string& word) {
  const std::vector<const CLI::App*> commands = commands_of(parent);
  const auto distance = [&word](const CLI::App* command) { return edit_distance(word, command->get_name()); };
  const CLI::App* nearest = std::ranges::min(commands, {}, distance);
  if (distance(nearest) <= std::min<size_t>(2, word.size() / 2) && word.size() > 2) {
    return "did you mean " + nearest->get_name() + '?';
  }
  return "give one of " + command_names(parent);
}

}  // namespace

std::string command_names(const CLI::App& parent) {
  std::vector<std::string> names;
  for (const CLI::App* command : commands_of(parent)) names.push_back(command->get_name());
  return boost::join(names, ", ");
}

std::string unknown_command(const CLI::App& program, std::span<char* const> arguments) {
  const CLI::App* level = &program;
  for (size_t i = 1; i < arguments.size() && !commands_of(*level).empty(); ++i) {
    const std::string word = arguments[i];
    if (word.starts_with('-')) {
      const CLI::Option* option = program.get_option_no_throw(word.substr(0, word.find('=')));
      if (option == nullptr) break;  // There is no telling whether the next word is its value.
      if (option->get_items_expected_min() > 0 && word.find('=') == std::string::npos) ++i;
      continue;
    }
    const auto named = level->get_subcommands([&word](const CLI::App* command) { return command->check_name(word); });
    if (named.empty()) {
      const std::string group = level == &program ? "" : level->get_name() + ' ';
      const std::string complaint = fmt::format("unknown {}command: {}", group, word);
      return fmt::format("{}; {}", platform::hide_stray_passwords(complaint, arguments), advice_for(*level, word));
    }
    level = named.front();
  }
  return "";
}

}  // namespace crowfly::cli
