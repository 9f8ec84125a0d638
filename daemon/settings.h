#pragma once

// A server's settings, each of which is a flag, a variable and a key of a TOML file.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/log.h"

namespace crowfly::daemon {

enum class Shape : uint8_t { one, list, flag };

struct Setting {
  std::string name;
  std::string value_name;
  std::string help;
  std::function<void(const std::string&)> apply;  // Throws to refuse.
  Shape shape = Shape::one;
};

struct Program {
  std::string name;
  std::string purpose;
  std::string variable_prefix;
  std::string footer;  // Of --help.
};

// Applies what was given, and adds the settings of the log. False after --help or --version. Throws std::runtime_error.
bool apply_settings(const Program& program, std::vector<Setting> known, LogSettings& log, int argc, char** argv);

// These read a value, or throw std::invalid_argument.
std::chrono::milliseconds duration(const std::string& text, std::chrono::milliseconds least,
                                   std::chrono::hours most = std::chrono::days(1));
size_t count(const std::string& text, size_t most);
bool is_set(const std::string& flag);

size_t usable_cores();

}  // namespace crowfly::daemon
