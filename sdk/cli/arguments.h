// What the definitions of several commands share.
#pragma once

#include <CLI/CLI.hpp>
#include <chrono>
#include <functional>
#include <span>

#include "sdk/cli/commands.h"
#include "sdk/cli/key_file.h"

namespace crowfly::cli {

using Action = std::function<void(const Client&, Console&)>;
using AddCommand = std::function<CLI::App*(CLI::App& parent, const char* name, const char* purpose, Action action)>;
// For a command that makes its own clients, and may need none for the configured endpoint.
using ConfiguredAction = std::function<void(const Config&, Console&)>;
using AddConfiguredCommand =
    std::function<CLI::App*(CLI::App& parent, const char* name, const char* purpose, ConfiguredAction action)>;

// These turn a size into a count of bytes, and a duration into a count of `unit`s, rounded up. A number alone counts
// `bare_unit`s, if that is not zero.
CLI::Validator byte_count();
CLI::Validator time_count(std::chrono::microseconds unit, std::chrono::microseconds bare_unit);
// An empty value, as from a shell variable that is not set, would stand for the default.
CLI::Validator not_empty();

// These expand ~ and variables, and refuse a URL.
CLI::Validator path_setting();
CLI::Validator local_operand();
CLI::Validator local_or_s3_operand();  // It takes the URL of a bucket or an object.

// Throws CLI::ValidationError.
std::string small_file(const std::string& option, const std::string& path);
CLI::Option* add_key_file_option(CLI::App& command, const char* name, KeyFile& key, const char* purpose);
CLI::Option* add_version_option(CLI::App& command, std::string& version_id, const char* purpose);
void add_filter_options(CLI::App& command, Filters& filters);

void define_transfers(CLI::App& program, const AddConfiguredCommand& add);
void define_tenancy(CLI::App& admin, const AddCommand& add);

std::string command_names(const CLI::App& parent);
// The complaint, if a word stands where a command must and is none. CLI11 would only call it unexpected.
std::string unknown_command(const CLI::App& program, std::span<char* const> arguments);

}  // namespace crowfly::cli
