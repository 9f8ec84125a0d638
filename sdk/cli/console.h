#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/cli/record.h"

namespace crowfly::cli {

// Whoever read standard output has gone, as `head` does. That ends the command without a message.
class OutputClosed : public std::exception {};

// Throws OutputClosed, or Error.
void write_output(std::span<const std::byte> bytes, const std::stop_token& stop = {});

// All that the command says, as text or JSON, with every control character escaped. Any thread may call it.
class Console {
 public:
  struct Options {
    bool json = false;
    bool quiet = false;
  };

  explicit Console(Options options);
  ~Console();

  // What was asked for.
  void answer(const std::vector<std::string>& lines, const Record& record);
  // What was done. --quiet leaves it out.
  void report(const std::string& line, const Record& record);
  // Standard output carries an object, so reports go to standard error.
  void yield_output() { reports_to_error_ = true; }

  void warn(std::string_view message);
  void fail(const std::exception& error);
  uint64_t failures() const { return failures_; }

  // Adds to the bytes moved, which a terminal shows. `total` is theirs, if it is known.
  void advance(int64_t bytes, std::optional<uint64_t> total);

 private:
  void clear_progress();
  void say(std::string_view kind, std::string_view message, const Record& record);

  const Options options_;
  const bool shows_progress_;
  bool reports_to_error_ = false;
  std::atomic<uint64_t> failures_ = 0;
  std::mutex mutex_;
  bool progress_shown_ = false;
  uint64_t bytes_moved_ = 0;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point next_progress_;
};

inline void report_action(Console& console, const std::string& action, const std::string& url) {
  console.report(action + ": " + url, Record().text("action", action).text("url", url));
}

}  // namespace crowfly::cli
