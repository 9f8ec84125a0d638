#include "sidecar/mount/processes.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "platform/text.h"

namespace crowfly::sidecar::mount {
namespace {

std::string read_of_thread(pid_t thread, const char* file) {
  std::string text;
  std::getline(std::ifstream(fmt::format("/proc/{0}/task/{0}/{1}", thread, file)), text, '\0');
  return text;
}

// Numbered as in proc_pid_stat(5). The second, which is the program's name, may hold anything.
uint64_t stat_field(const std::string& stat, size_t number) {
  const auto fields = platform::split_list(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (number - 3 >= fields.size()) return 0;
  return platform::parse_number(fields[number - 3].substr(0, fields[number - 3].find('\n'))).value_or(0);
}

}  // namespace

pid_t process_of(pid_t thread) {
  constexpr std::string_view kLabel = "\nTgid:\t";
  const std::string status = read_of_thread(thread, "status");
  const size_t label = status.find(kLabel);
  return label == std::string::npos ? thread : std::stoi(status.substr(label + kLabel.size()));
}

// The kernel turns any signal that kills into a SIGKILL for each thread.
bool has_fatal_signal(pid_t thread) {
  constexpr size_t kPendingSignals = 31;
  return (stat_field(read_of_thread(thread, "stat"), kPendingSignals) >> (SIGKILL - 1) & 1) != 0;
}

bool is_dying_of_signal(pid_t thread) {
  constexpr size_t kFlags = 9;
  constexpr size_t kExitCode = 52;
  constexpr uint64_t kExiting = 4;
  const std::string stat = read_of_thread(thread, "stat");
  const int status = static_cast<int>(stat_field(stat, kExitCode));
  return (stat_field(stat, kFlags) & kExiting) != 0 && WIFSIGNALED(status);
}

// The links are read and never followed, which would be a call on the mount.
bool may_have_open(pid_t thread, const std::string& name) try {
  namespace fs = std::filesystem;
  std::vector<fs::path> left{fmt::format("/proc/{}", thread)};
  while (!left.empty()) {
    const fs::path process = std::move(left.back());
    left.pop_back();
    std::error_code closed;
    for (const fs::directory_entry& descriptor : fs::directory_iterator(process / "fd")) {
      if (read_symlink(descriptor.path(), closed).filename() == name) return true;
    }
    for (const fs::directory_entry& task : fs::directory_iterator(process / "task")) {
      std::ifstream children(task.path() / "children");
      if (!children) return true;
      for (std::string child; children >> child;) left.emplace_back("/proc/" + child);
    }
  }
  return false;
} catch (const std::filesystem::filesystem_error&) {
  return true;
}

}  // namespace crowfly::sidecar::mount
