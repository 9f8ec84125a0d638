#include "daemon/settings.h"

#include <fmt/core.h>
#include <sched.h>
#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string.hpp>
#include <fstream>
#include <sstream>

#include "platform/path.h"
#include "platform/quantities.h"
#include "platform/stray_arguments.h"
#include "platform/text.h"
#include "platform/text_file.h"

namespace crowfly::daemon {
namespace {

using platform::expand_path;
using std::chrono::milliseconds;

// A setting's values, and where they came from.
struct Given {
  std::vector<std::string> values;
  std::string origin;
};

std::string as_word(const std::string& text) { return platform::lower_case(platform::trimmed(text)); }

std::string one_of(const std::string& text, const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, as_word(text)) > 0) return as_word(text);
  throw std::invalid_argument("give one of " + boost::algorithm::join(choices, ", "));
}

std::string log_level(const std::string& text) {
  return as_word(text) == "warning" ? "warn" : one_of(text, {"debug", "info", "warn", "error"});
}

std::vector<Setting> describe(LogSettings& log) {
  return {
      {"log-level", "LEVEL", "debug, which logs each request, info, warn or error (info).",
       [&](const std::string& text) { log.level = log_level(text); }},
      {"log-format", "FORMAT", "text, or json for an object on each line (text).",
       [&](const std::string& text) { log.is_json = one_of(text, {"text", "json"}) == "json"; }},
  };
}

std::string variable_of(const Program& program, const std::string& name) {
  return program.variable_prefix + boost::algorithm::replace_all_copy(boost::algorithm::to_upper_copy(name), "-", "_");
}

std::optional<Given> from_environment(const Program& program, const std::string& name, Shape shape) {
  Given given{{}, variable_of(program, name)};
  const char* value = std::getenv(given.origin.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  if (shape != Shape::list) given.values.emplace_back(value);
  if (shape == Shape::list) {
    for (const std::string_view item : platform::split_list(value, ',')) given.values.emplace_back(item);
  }
  return given;
}

// A string will do for anything, as on the command line.
std::string scalar_text(const toml::node& node, const Setting& setting, const std::string& origin) {
  const std::string& kind = setting.value_name;
  const bool is_switch = setting.shape == Shape::flag || kind == "true|false";
  const bool is_number = kind == "N" || kind == "SIZE" || kind == "TIME" || kind == "PRIORITY";
  if (node.is_string()) return *node.value<std::string>();
  if (node.is_integer() && (is_number || is_switch)) return std::to_string(*node.value<int64_t>());
  if (node.is_boolean() && is_switch) return *node.value<bool>() ? "true" : "false";
  if (is_switch) throw std::runtime_error(origin + " takes true or false");
  throw std::runtime_error(origin + " takes a string in quotes" + (is_number ? ", or a whole number" : ""));
}

std::string config_path(const std::string& text) try {
  return expand_path(text);
} catch (const std::invalid_argument& error) {
  throw std::runtime_error(fmt::format("--config cannot be \"{}\": {}", text, error.what()));
}

const Setting* find_setting(const std::vector<Setting>& known, std::string_view name) {
  const auto found = std::ranges::find(known, name, &Setting::name);
  return found == known.end() ? nullptr : &*found;
}

// For a line that is not TOML. It never repeats the value, which may have a password.
std::string remedy_for(std::string_view line, const std::vector<Setting>& known) {
  const Setting* setting = find_setting(known, platform::trimmed(line.substr(0, line.find('='))));
  if (setting == nullptr) return "write each setting as NAME = \"VALUE\"";
  const std::string value = '"' + (setting->shape == Shape::flag ? "true" : setting->value_name) + '"';
  return fmt::format("write it once, with its value in straight quotes, as in {} = {}", setting->name,
                     setting->shape == Shape::list ? fmt::format("[{0}, {0}]", value) : value);
}

toml::table parse_file(const std::string& path, const std::string& text, const std::vector<Setting>& known) try {
  return toml::parse(text);
} catch (const toml::parse_error& error) {
  const size_t number = error.source().begin.line;
  std::istringstream lines(text);
  std::string line;
  for (size_t read = 0; read < number; ++read) std::getline(lines, line);
  throw std::runtime_error(
      fmt::format("{}, line {}: {}; {}", path, number, error.description(), remedy_for(line, known)));
}

std::map<std::string, Given> from_file(const std::string& path, const std::vector<Setting>& known) {
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + " is a folder, not a config file");
  std::map<std::string, Given> found;
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read the config file " + path);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  const toml::table table = parse_file(path, platform::text_of_file(path, bytes.str()), known);
  for (const auto& [key, node] : table) {
    const std::string name(key.str());
    Given& given = found[name];
    given.origin = fmt::format("{}, line {}: {}", path, key.source().begin.line, name);
    const Setting* setting = find_setting(known, name);
    if (setting == nullptr) throw std::runtime_error(given.origin + " is not a setting; the keys are the flags' names");
    if (node.is_array() && setting->shape == Shape::list) {
      for (const toml::node& item : *node.as_array()) given.values.push_back(scalar_text(item, *setting, given.origin));
    } else {
      given.values.push_back(scalar_text(node, *setting, given.origin));
    }
  }
  return found;
}

void apply(const Setting& setting, const Given& given) {
  for (const std::string& value : given.values) {
    // Its error would show the password.
    if (setting.name != "catalog" && (value.starts_with("postgres://") || value.starts_with("postgresql://")))
      throw std::runtime_error(given.origin + " cannot be a database's URL; that goes in --catalog");
    try {
      setting.apply(value);
    } catch (const std::exception& error) {
      throw std::runtime_error(fmt::format("{} cannot be \"{}\": {}", given.origin, value, error.what()));
    }
  }
}

void declare(CLI::App& app, const Setting& setting) {
  const std::string flag = "--" + setting.name;
  if (setting.shape == Shape::flag) {
    app.add_flag(flag, setting.help);
    return;
  }
  CLI::Option* option = app.add_option(flag)->description(setting.help)->type_name(setting.value_name);
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

}  // namespace

milliseconds duration(const std::string& text, milliseconds least, std::chrono::hours most) {
  const std::chrono::microseconds given = platform::parse_duration(text);
  if (given < least || given > most) {
    throw std::invalid_argument(fmt::format("it must be from {}ms to {}h", least.count(), most.count()));
  }
  return std::chrono::ceil<milliseconds>(given);
}

size_t count(const std::string& text, size_t most) {
  const auto number = platform::parse_number(platform::trimmed(text));
  if (!number || *number == 0 || *number > most)
    throw std::invalid_argument(fmt::format("give a number from 1 to {}", most));
  return *number;
}

bool is_set(const std::string& flag) {
  const std::string word = one_of(flag, {"true", "false", "yes", "no", "on", "off", "1", "0"});
  return word == "true" || word == "yes" || word == "on" || word == "1";
}

size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

bool apply_settings(const Program& program, std::vector<Setting> known, LogSettings& log, int argc, char** argv) {
  std::ranges::move(describe(log), std::back_inserter(known));
  CLI::App app(program.purpose, program.name);
  app.set_version_flag("--version", CROWFLY_VERSION);
  for (const Setting& setting : known) declare(app, setting);
  std::string config;
  app.add_option("--config", config, "A TOML file whose keys are the flags' names.")
      ->type_name("FILE")
      ->envname(variable_of(program, "config"));
  app.footer(program.footer);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& shown) {
    app.exit(shown);
    return false;
  } catch (const CLI::ExtrasError& error) {
    throw std::runtime_error(platform::hide_stray_passwords(error.what(), {argv, argv + argc}) + "; see --help");
  } catch (const CLI::Error& error) {
    throw std::runtime_error(std::string(error.what()) + "; see --help");
  }

  std::map<std::string, Given> in_file;
  if (!config.empty()) in_file = from_file(config_path(config), known);
  for (const Setting& setting : known) {
    const std::string flag = "--" + setting.name;
    const Given on_command_line{app.get_option(flag)->results(), flag};
    apply(setting, on_command_line.values.empty()
                       ? from_environment(program, setting.name, setting.shape).value_or(in_file[setting.name])
                       : on_command_line);
  }
  return true;
}

}  // namespace crowfly::daemon
