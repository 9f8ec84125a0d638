#pragma once

// Local files whose names may come from keys. Everything here throws Error.

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "crowfly/error.h"
#include "crowfly/requests.h"
#include "platform/descriptor.h"
#include "sdk/client/clock.h"

namespace crowfly::client {

// The code of an error for a file where a folder is needed, or the reverse.
inline constexpr const char* kPathConflict = "PathConflict";

Error file_error(const std::filesystem::path& path, std::string_view cause, const std::string& code = {});
Error errno_error(const std::filesystem::path& path);

// Repeats a system call that a signal cut short. That is how a stop reaches a thread that waits on a pipe.
template <class SystemCall>
auto persist(const std::filesystem::path& path, const std::stop_token& stop, const SystemCall& call) {
  while (true) {
    throw_if_stopped(stop);
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) throw errno_error(path);
  }
}

platform::Descriptor open_path(const std::filesystem::path& path, int flags, const std::stop_token& stop = {});
struct stat status_of(const platform::Descriptor& file, const std::filesystem::path& path);
// The arguments must outlive it.
Sink sink_into(const platform::Descriptor& file, const std::filesystem::path& path, const std::stop_token& stop);

// A name in a folder that is held open, so that a link which appears on the way meanwhile is not followed.
struct Place {
  enum class Folders { find, make, make_durably };

  // Throws unless `name` can only lead to a file beneath `top`. `subject` is what would be saved there.
  static void check_name(const std::string& subject, const std::filesystem::path& top, std::string_view name);
  // It follows no link below `top`. Requires a checked name, which may end in a slash to stand for a folder. Nothing if
  // the folders are only to be found, and one is missing.
  static std::optional<Place> beneath(const std::filesystem::path& top, std::string_view name, Folders folders);

  // Nothing if the name is free. Throws if anything but a regular file has it.
  std::optional<struct stat> find_file() const;
  void sync_folder() const;

  platform::Descriptor folder;
  std::filesystem::path path;
};

// A hidden file that takes the place of another in its folder, or else is removed. The place must outlive it.
class Replacement {
 public:
  explicit Replacement(const Place& place);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  static bool is_temporary_name(std::string_view file_name);
  // Removes from the place's folder the hidden files of processes that were killed.
  static void remove_abandoned(const Place& place);

  const platform::Descriptor& file() const { return file_; }  // Open for reading and writing.
  // Once it is written. It takes the old file's mode, and is synced if there was one, or if it must be.
  void finish(bool must_sync);
  void install();
  bool install_if_free();  // False if something has the name.

 private:
  const Place& place_;
  std::optional<mode_t> old_mode_;
  std::string name_;
  platform::Descriptor file_;
};

}  // namespace crowfly::client
