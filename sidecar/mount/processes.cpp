#include "sidecar/mount/processes.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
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

}  // namespace crowfly::sidecar::mount
