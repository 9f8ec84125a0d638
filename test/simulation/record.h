#pragma once

// What a run tells of itself.

#include <fmt/core.h>

#include <filesystem>
#include <string>

namespace crowfly::simulation {

// The folder is removed when the run ends.
void begin_record(bool traces, const std::filesystem::path& folder);

void trace(std::string_view text);
void count(const std::string& name, uint64_t times = 1);

// Each prints one line of JSON, and ends the program.
[[noreturn]] void pass();
[[noreturn]] void fail(std::string_view check, const std::string& detail);

}  // namespace crowfly::simulation
