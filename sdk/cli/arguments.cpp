#include "sdk/cli/arguments.h"

#include <boost/algorithm/string/trim.hpp>
#include <fstream>

#include "layout/cipher.h"
#include "platform/path.h"
#include "platform/text.h"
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

}  // namespace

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

CLI::Option* add_key_file_option(CLI::App& command, const char* name, std::string& key, const char* purpose) {
  const auto read = [name, &key](const std::string& path) {
    key = small_file(name, path);
    if (key.size() == layout::kKeyBytes) return;
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    const std::string text = boost::trim_copy(key.substr(key.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
    key = platform::from_hex(text).value_or(platform::from_base64(text).value_or(""));
    if (key.size() != layout::kKeyBytes)
      throw CLI::ValidationError(name, path + " must hold 32 bytes: raw, in hex or in base64");
  };
  return command.add_option_function<std::string>(name, read, purpose)->type_name("FILE")->transform(path_setting());
}

}  // namespace crowfly::cli
