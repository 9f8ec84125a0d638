// What the definitions of several commands share.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "sdk/cli/commands.h"

namespace crowfly::cli {

using Action = std::function<void(const Client&, Console&)>;
using AddCommand = std::function<CLI::App*(CLI::App& parent, const char* name, const char* purpose, Action action)>;

// Takes 4KiB for 4,096 bytes and 4kB for 4,000. CLI11 alone would read a negative number as a huge one.
inline CLI::Validator byte_count() {
  return {[](std::string& text) {
            return text.find('-') != std::string::npos ? "must not be negative" : CLI::AsSizeValue(true)(text);
          },
          ""};
}

// These expand ~ and variables, and refuse a URL.
CLI::Validator path_setting();
CLI::Validator local_operand();
CLI::Validator local_or_s3_operand();  // It takes the URL of a bucket or an object.

// Throws CLI::ValidationError.
std::string small_file(const std::string& option, const std::string& path);
// It names a file of 32 raw bytes, or of those in hex or base64: on the command line, any user could read the key.
CLI::Option* add_key_file_option(CLI::App& command, const char* name, std::string& key, const char* purpose);

void define_tenancy(CLI::App& admin, const AddCommand& add);

}  // namespace crowfly::cli
