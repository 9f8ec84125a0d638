#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace crowfly::daemon {

struct LogSettings {
  std::string level = "info";
  bool is_json = false;
};

// Sends the log to standard error, a line for each entry.
void start_log(const LogSettings& settings);

// Never with its query or headers, which hold signatures.
struct LoggedRequest {
  std::string_view id;
  std::string_view operation;
  std::string_view path;
  int status = 0;  // 0 if the client went away first.
  std::chrono::steady_clock::duration time{};
  std::string_view error;
};
void log_request(const LoggedRequest& request, bool is_our_fault);

}  // namespace crowfly::daemon
