#include "sdk/cli/arguments.h"

#include <fstream>

#include "platform/path.h"
#include "platform/quantities.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

CLI::Validator expanding(std::string (*expand)(const std::string&), bool takes_s3) {
  const auto transform = [expand, takes_s3](std::string& text) -> std::string {
    try {
      if (!takes_s3 || !Location::is_url(text)) text = expand(text);
      return "";
    } catch (const std::invalid_argument& error) {
      const bool may_be_url = takes_s3 && text.find(':') != std::string::npos;
      return text + ": " + error.what() + (may_be_url ? ". A bucket's URL starts with s3:// or crowfly://" : "");
    }
  };
  return {transform, ""};
}

CLI::Validator counting(const std::function<uint64_t(const std::string&)>& parse) {
  const auto transform = [parse](std::string& text) -> std::string {
    try {
      text = std::to_string(parse(text));
      return "";
    } catch (const std::invalid_argument& error) {
      return "it cannot be \"" + text + "\": " + error.what();
    }
  };
  return {transform, ""};
}

}  // namespace

CLI::Validator byte_count() { return counting(platform::parse_size); }

CLI::Validator time_count(std::chrono::microseconds unit, std::chrono::microseconds bare_unit) {
  return counting([unit, bare_unit](const std::string& text) -> uint64_t {
    const std::chrono::microseconds time = platform::parse_duration(text, bare_unit);
    return time / unit + ((time % unit).count() > 0 ? 1 : 0);
  });
}

CLI::Validator not_empty() {
  return {[](const std::string& text) { return std::string(text.empty() ? "must not be empty" : ""); }, ""};
}

CLI::Validator path_setting() { return expanding(platform::expand_path, /*takes_s3=*/false); }
CLI::Validator local_operand() { return expanding(platform::expand_path_start, /*takes_s3=*/false); }
CLI::Validator local_or_s3_operand() { return expanding(platform::expand_path_start, /*takes_s3=*/true); }

std::string small_file(const std::string& option, const std::string& path) {
  constexpr size_t kMaxBytes = 64 << 10;
  std::ifstream in(path, std::ios::binary);
  std::string bytes(kMaxBytes, '\0');
  bytes.resize(in.read(bytes.data(), kMaxBytes).gcount());
  if (!in.eof()) throw CLI::ValidationError(option, in ? path + " is too large" : "cannot read " + path);
  return bytes;
}

CLI::Option* add_key_file_option(CLI::App& command, const char* name, KeyFile& key, const char* purpose) {
  const auto read = [name, &key](const std::string& path) {
    try {
      key = KeyFile::parse(path, small_file(name, path));
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command.add_option_function<std::string>(name, read, purpose)->type_name("FILE")->transform(path_setting());
}

CLI::Option* add_version_option(CLI::App& command, std::string& version_id, const char* purpose) {
  return command.add_option("--version-id", version_id, purpose)->type_name("ID")->check(not_empty());
}

void add_filter_options(CLI::App& command, Filters& filters) {
  const auto add = [&](const char* name, bool includes, const char* purpose) {
    const auto note = [&filters, includes](const std::string& pattern) {
      filters.rules.push_back({includes, pattern});
    };
    // Each as it is met, since their order matters.
    command.add_option_function<std::string>(name, note, purpose)->type_name("PATTERN")->trigger_on_parse();
  };
  add("--exclude", /*includes=*/false, "Leave out the names that match; may be repeated");
  add("--include", /*includes=*/true, "Take these after all; the last pattern that matches decides");
}

}  // namespace crowfly::cli
