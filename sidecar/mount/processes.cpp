#include "sidecar/mount/processes.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>

#include "platform/text.h"

namespace crowfly::sidecar::mount {
namespace {

// A field of /proc/PID/stat, and its PF_EXITING, PF_DUMPCORE and PF_SIGNALED.
constexpr size_t kFlags = 9;
constexpr uint64_t kExiting = 0x4;
constexpr uint64_t kDumpedCore = 0x200;
constexpr uint64_t kSignaled = 0x400;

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

std::optional<uint64_t> status_field(const std::string& status, std::string_view name, int base) {
  const std::string label = fmt::format("\n{}:\t", name);
  const size_t start = status.find(label);
  if (start == std::string::npos) return std::nullopt;
  return std::stoull(status.substr(start + label.size()), nullptr, base);
}

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }

// By what any user may read. PF_SIGNALED is not enough, since a normal exit ends the other threads with a SIGKILL of
// their own. But a signal that kills a whole process at once stays on its queue, and one that dumps core leaves a flag.
bool shows_kill(pid_t thread) {
  constexpr uint64_t kHarmless = bit_of(SIGCHLD) | bit_of(SIGCONT) | bit_of(SIGURG) | bit_of(SIGWINCH) |
                                 bit_of(SIGSTOP) | bit_of(SIGTSTP) | bit_of(SIGTTIN) | bit_of(SIGTTOU);
  const uint64_t flags = stat_field(read_of_thread(thread, "stat"), kFlags);
  if ((flags & kSignaled) == 0) return false;
  if ((flags & kDumpedCore) != 0) return true;
  const std::string status = read_of_thread(thread, "status");
  const auto signals = [&status](std::string_view name) { return status_field(status, name, 16).value_or(0); };
  return (signals("ShdPnd") & ~(kHarmless | signals("SigBlk") | signals("SigIgn") | signals("SigCgt"))) != 0;
}

}  // namespace

pid_t process_of(pid_t thread) {
  return static_cast<pid_t>(status_field(read_of_thread(thread, "status"), "Tgid", 10).value_or(thread));
}

// The kernel turns any signal that kills into a SIGKILL for each thread.
bool has_fatal_signal(pid_t thread) {
  constexpr size_t kPendingSignals = 31;
  return (stat_field(read_of_thread(thread, "stat"), kPendingSignals) & bit_of(SIGKILL)) != 0;
}

bool is_dying_of_signal(pid_t thread) {
  constexpr size_t kExitCode = 52;
  const std::string stat = read_of_thread(thread, "stat");
  if ((stat_field(stat, kFlags) & kExiting) == 0) return false;
  // It reads as 0 without the right to trace the process.
  const int status = static_cast<int>(stat_field(stat, kExitCode));
  if (status != 0) return WIFSIGNALED(status);
  // Whichever thread ends last closes the files. Of the others, only the first is sure to be still there.
  return shows_kill(thread) || shows_kill(process_of(thread));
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
