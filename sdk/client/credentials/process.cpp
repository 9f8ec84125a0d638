#include "sdk/client/credentials/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <csignal>

#include "platform/descriptor.h"
#include "platform/error.h"
#include "platform/fork.h"
#include "platform/text.h"
#include "sdk/client/credentials/key_document.h"
#include "sdk/client/credentials/shell_words.h"

namespace crowfly::client::credentials {
namespace {

constexpr std::chrono::minutes kProcessTimeout{10};  // It may be waiting for someone to log in.
constexpr size_t kMaxOutputBytes = 1 << 20;
constexpr size_t kMaxQuotedBytes = 1000;

// Collects what a child writes to one of its descriptors.
class Capture {
 public:
  // Returns the end for the child.
  platform::Descriptor open(platform::PollSet& set) {
    std::array<int, 2> ends{-1, -1};
    pipe2(ends.data(), O_CLOEXEC);
    pipe_ = platform::Descriptor(ends[0], "cannot make a pipe");
    platform::Descriptor childs(ends[1], "cannot make a pipe");
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
    watch_.emplace(set, pipe_.get());
    return childs;
  }

  bool is_open() const { return watch_.has_value(); }
  const std::string& text() const { return text_; }

  void read_some() {
    std::array<char, 4096> block{};
    const ssize_t count = read(pipe_.get(), block.data(), block.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) platform::throw_system_error("cannot read its output");
    if (count == 0) watch_.reset();
    if (count > 0) text_.append(block.data(), count);
    if (text_.size() > kMaxOutputBytes) throw platform::Error("it printed more than 1 MiB");
  }

 private:
  platform::Descriptor pipe_;
  std::optional<platform::Watch> watch_;
  std::string text_;
};

pid_t spawn(std::vector<std::string> words, int output, int errors) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  // It may ask for a password at a terminal, but must not take bytes that are on their way into an object.
  if (isatty(STDIN_FILENO) == 0) posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  // The SDK's own threads block every signal, and many programs ignore SIGPIPE.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t child = 0;
  const int code = posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) platform::throw_system_error("cannot run " + words[0], code);
  return child;
}

// 0 if the program ignores SIGCHLD, and so gets no status. The output then has to speak for itself.
int wait_for_status(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

std::string output_of(const std::vector<std::string>& words, const std::stop_token& stop) try {
  platform::PollSet set;
  Capture output;
  Capture errors;
  pid_t child = 0;
  {
    // A fork on another thread would keep the pipes open.
    const platform::NoFork no_fork;
    const platform::Descriptor output_end = output.open(set);
    const platform::Descriptor errors_end = errors.open(set);
    child = spawn(words, output_end.get(), errors_end.get());
  }
  try {
    const auto deadline = platform::Clock::now() + kProcessTimeout;
    while (output.is_open() || errors.is_open()) {
      if (!platform::wait_for(set.descriptor(), POLLIN, deadline, stop)) {
        throw platform::Error("it did not finish in 10 minutes");
      }
      output.read_some();
      errors.read_some();
    }
  } catch (...) {
    kill(child, SIGKILL);
    wait_for_status(child);
    throw;
  }
  const int status = wait_for_status(child);
  if (status == 0) return output.text();
  const std::string said = boost::trim_copy(errors.text());
  throw platform::Error(
      fmt::format("{} ended with {} {}{}{}", words[0], WIFEXITED(status) ? "status" : "signal",
                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), said.empty() ? "" : ": ",
                  platform::as_text(said.substr(said.size() - std::min(said.size(), kMaxQuotedBytes)))));
} catch (const platform::Error& error) {
  throw Error(ErrorKind::invalid_argument, error.what());
}

}  // namespace

std::shared_ptr<Source> process_source(const std::string& profile, const std::string& command) {
  const std::string name = "the credential_process of the profile " + profile;
  const auto words = shell_words(command);
  if (!words)
    throw Error(ErrorKind::invalid_argument, name + " has a quote that is not closed, or ends in a backslash");
  if (words->empty()) throw Error(ErrorKind::invalid_argument, name + " is empty: give a command, or remove it");
  return std::make_shared<Source>(name, Source::Sharing::all_clients, [words = *words](const Caller& caller) {
    return read_process_output(output_of(words, caller.stop));
  });
}

}  // namespace crowfly::client::credentials
