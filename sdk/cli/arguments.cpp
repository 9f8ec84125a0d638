#include "sdk/cli/arguments.h"

#include <boost/algorithm/string/trim.hpp>
#include <fstream>

#include "layout/cipher.h"
#include "layout/text.h"

namespace crowfly::cli {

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
    key = layout::from_hex(text).value_or(layout::from_base64(text).value_or(""));
    if (key.size() != layout::kKeyBytes)
      throw CLI::ValidationError(name, path + " must hold 32 bytes: raw, in hex or in base64");
  };
  return command.add_option_function<std::string>(name, read, purpose)->type_name("FILE");
}

}  // namespace crowfly::cli
