#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "gateway/access/decision.h"

namespace spdlog {
class logger;
}

namespace crowfly::gateway::access {

// A line of JSON for each change by an admin, and each denial. Any thread may call it.
class AuditLog {
 public:
  // None of these may hold a secret.
  struct Entry {
    bool is_denial = false;
    std::string_view request_id;
    std::string_view operation;
    std::string_view source;
    const Caller* caller = nullptr;  // Whose key was named, though perhaps not proven.
    std::string_view path;
    int status = 0;
    std::string_view code;
    std::string_view detail;
  };

  explicit AuditLog(std::filesystem::path file);  // Throws std::runtime_error.
  ~AuditLog();

  void add(const Entry& entry);
  // Of the tenants that `reader` manages, oldest first, from the file's last 16 MiB. It blocks.
  std::vector<std::string> last(size_t count, const Caller& reader) const;

 private:
  const std::filesystem::path file_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace crowfly::gateway::access
