#include "sdk/cli/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <system_error>

#include "crowfly/error.h"
#include "platform/text.h"
#include "sdk/cli/format.h"

namespace crowfly::cli {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};

// Returns errno, or 0.
int write_all(int descriptor, std::span<const std::byte> bytes, const std::stop_token& stop) {
  while (!bytes.empty()) {
    if (stop.stop_requested()) return ECANCELED;
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes = bytes.subspan(count);
  }
  return 0;
}

void write_error(std::string_view text) { write_all(STDERR_FILENO, platform::bytes_of(text), {}); }

}  // namespace

void write_output(std::span<const std::byte> bytes, const std::stop_token& stop) {
  const int problem = write_all(STDOUT_FILENO, bytes, stop);
  if (problem == ECANCELED) throw Error(ErrorKind::cancelled, "cancelled");
  if (problem == EPIPE) throw OutputClosed();
  if (problem != 0) throw Error(ErrorKind::file, "standard output: " + std::generic_category().message(problem));
}

Console::Console(Options options)
    : options_(options), shows_progress_(!options.json && !options.quiet && isatty(STDERR_FILENO) == 1) {}

Console::~Console() { clear_progress(); }

void Console::answer(const std::vector<std::string>& lines, const Record& record) {
  std::string text;
  if (options_.json) {
    text = record.json() + '\n';
  } else {
    for (const std::string& line : lines) text.append(printable(line)).append("\n");
  }
  const std::lock_guard lock(mutex_);
  clear_progress();
  reports_to_error_ ? write_error(text) : write_output(platform::bytes_of(text));
}

void Console::report(const std::string& line, const Record& record) {
  if (!options_.quiet) answer({line}, record);
}

void Console::say(std::string_view kind, std::string_view message, const Record& record) {
  const std::lock_guard lock(mutex_);
  clear_progress();
  write_error(options_.json ? record.json() + '\n' : fmt::format("crowfly: {}{}\n", kind, printable(message)));
}

void Console::warn(std::string_view message) { say("note: ", message, Record().text("note", message)); }

void Console::fail(const std::exception& error) {
  Record record;
  record.text("error", error.what());
  if (const auto* known = dynamic_cast<const Error*>(&error)) {
    record.text("code", known->code());
    if (known->http_status() != 0) record.count("http_status", known->http_status());
  }
  say("", error.what(), record);
  ++failures_;
}

void Console::advance(int64_t bytes, std::optional<uint64_t> total) {
  if (!shows_progress_) return;
  const std::lock_guard lock(mutex_);
  bytes_moved_ += bytes;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_progress_) return;
  next_progress_ = now + kProgressInterval;
  const double rate = static_cast<double>(bytes_moved_) / std::chrono::duration<double>(now - started_).count();
  const std::string share =
      total.value_or(0) > 0 ? fmt::format(" of {} ({}%)", size_text(*total), bytes_moved_ * 100 / *total) : "";
  write_error(
      fmt::format("\r\x1b[K{}{}, {}/s", size_text(bytes_moved_), share, size_text(static_cast<uint64_t>(rate))));
  progress_shown_ = true;
}

void Console::clear_progress() {
  if (progress_shown_) write_error("\r\x1b[K");
  progress_shown_ = false;
}

}  // namespace crowfly::cli
