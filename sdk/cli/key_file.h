#pragma once

#include <string>

namespace crowfly::cli {

// An SSE-C key comes in a file, since any user could read it on the command line.
struct KeyFile {
  // Takes 32 raw bytes, or those in hex or base64. Throws std::invalid_argument, which names the file.
  static KeyFile parse(const std::string& path, const std::string& bytes);

  std::string key;
  // Why nothing new may be encrypted with it, if that is so. What has been can still be read.
  std::string objection{};
};

}  // namespace crowfly::cli
