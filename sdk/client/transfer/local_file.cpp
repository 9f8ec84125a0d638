#include "sdk/client/transfer/local_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <boost/algorithm/string/split.hpp>
#include <cstdio>
#include <system_error>
#include <vector>

#include "platform/text.h"
#include "sdk/client/http/openssl_call.h"

namespace crowfly::client {
namespace {

namespace fs = std::filesystem;
using platform::Descriptor;

constexpr std::string_view kTemporaryStart = ".crowfly-";
constexpr std::string_view kTemporaryEnd = ".part";
constexpr size_t kTemporaryDigits = 16;

std::vector<std::string> parts_of(std::string_view name) {
  std::vector<std::string> parts;
  boost::split(parts, name, [](char letter) { return letter == '/'; });
  return parts;
}

void sync_entries(const Descriptor& folder, const fs::path& path) {
  const int readable = openat(folder.get(), ".", O_RDONLY | O_CLOEXEC);
  if (readable < 0) throw errno_error(path);
  // Some network file systems have no such call, since they need none.
  if (const Descriptor owner(readable, ""); fsync(readable) != 0 && errno != EINVAL) throw errno_error(path);
}

void make_top(const fs::path& top, bool durably) {
  std::error_code problem;
  if (top.empty() || fs::is_directory(top, problem)) return;
  if (top.has_relative_path()) make_top(top.parent_path(), durably);
  if (mkdir(top.c_str(), 0777) != 0 && errno != EEXIST) throw errno_error(top);
  if (durably) sync_entries(open_path(top / "..", O_PATH | O_DIRECTORY), top);
}

}  // namespace

Error file_error(const fs::path& path, std::string_view cause, const std::string& code) {
  return {ErrorKind::file, fmt::format("{}: {}", path.string(), cause), code};
}

Error errno_error(const fs::path& path) { return file_error(path, std::generic_category().message(errno)); }

Descriptor open_path(const fs::path& path, int flags, const std::stop_token& stop) {
  return {persist(path, stop, [&] { return open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY); }), ""};
}

struct stat status_of(const Descriptor& file, const fs::path& path) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw errno_error(path);
  return status;
}

Sink sink_into(const Descriptor& file, const fs::path& path, const std::stop_token& stop) {
  return [&file, &path, &stop](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      bytes = bytes.subspan(persist(path, stop, [&] { return write(file.get(), bytes.data(), bytes.size()); }));
    }
  };
}

void Place::check_name(const std::string& subject, const fs::path& top, std::string_view name) {
  const auto refusal = [&](const char* cause) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("{}: not saved beneath {}, since its name {}", subject, top.string(), cause));
  };
  for (const std::string& part : parts_of(name)) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string::npos) {
      throw refusal(R"(has a NUL or an empty, "." or ".." part)");
    }
    if (Replacement::is_temporary_name(part)) throw refusal("is that of an unfinished download");
  }
}

std::optional<Place> Place::beneath(const fs::path& top, std::string_view name, Folders folders) {
  const bool makes = folders != Folders::find;
  if (makes) make_top(top, folders == Folders::make_durably);
  if (!makes && access(top.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  Place place{open_path(top, O_PATH | O_DIRECTORY), top};
  const std::vector<std::string> parts = parts_of(name);
  for (const std::string& part : std::span(parts).first(parts.size() - 1)) {
    place.path /= part;
    if (makes && mkdirat(place.folder.get(), part.c_str(), 0777) != 0 && errno != EEXIST) throw errno_error(place.path);
    // Even if it was there, since another thread may have made it a moment ago.
    if (folders == Folders::make_durably) place.sync_folder();
    const int child = openat(place.folder.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (child < 0 && errno == ENOENT && !makes) return std::nullopt;
    if (child < 0 && errno == ENOTDIR) {
      throw file_error(place.path, "is a file or a symbolic link, which a key may not lead through", kPathConflict);
    }
    if (child < 0) throw errno_error(place.path);
    place.folder = Descriptor(child, "");
  }
  place.path /= parts.back();
  return place;
}

std::optional<struct stat> Place::find_file() const {
  struct stat status{};
  if (fstatat(folder.get(), path.filename().c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw errno_error(path);
  }
  if (S_ISLNK(status.st_mode)) throw file_error(path, "is a symbolic link, which a key may not lead to");
  if (S_ISDIR(status.st_mode)) throw file_error(path, "is a folder", kPathConflict);
  if (!S_ISREG(status.st_mode)) throw file_error(path, "is not a regular file");
  return status;
}

void Place::sync_folder() const { sync_entries(folder, path); }

Replacement::Replacement(const Place& place) : place_(place) {
  if (const auto old = place.find_file()) old_mode_ = old->st_mode & 0777;
  // Its lock tells remove_abandoned that it is in use, unless that came between the two calls.
  do {
    name_ = fmt::format("{}{}{}", kTemporaryStart, platform::to_hex(random_bytes(kTemporaryDigits / 2)), kTemporaryEnd);
    const int number = openat(place.folder.get(), name_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                              old_mode_.value_or(0666) | S_IRUSR | S_IWUSR);
    if (number < 0) throw errno_error(place.path);
    file_ = Descriptor(number, "");
  } while (flock(file_.get(), LOCK_EX) == 0 && faccessat(place.folder.get(), name_.c_str(), F_OK, 0) != 0 &&
           errno == ENOENT);
}

Replacement::~Replacement() {
  if (!name_.empty()) unlinkat(place_.folder.get(), name_.c_str(), 0);
  // A child that was forked meanwhile shares the lock, and would keep it on the installed file.
  flock(file_.get(), LOCK_UN);
}

bool Replacement::is_temporary_name(std::string_view file_name) {
  return file_name.size() == kTemporaryStart.size() + kTemporaryDigits + kTemporaryEnd.size() &&
         file_name.starts_with(kTemporaryStart) && file_name.ends_with(kTemporaryEnd) &&
         platform::from_hex(file_name.substr(kTemporaryStart.size(), kTemporaryDigits));
}

void Replacement::remove_abandoned(const Place& place) {
  std::error_code unreadable;
  for (fs::directory_iterator entry(place.path.parent_path(), unreadable); entry != fs::directory_iterator();
       entry.increment(unreadable)) {
    const std::string name = entry->path().filename();
    if (!is_temporary_name(name)) continue;
    const int number = openat(place.folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (number < 0) continue;
    const Descriptor file(number, "");
    if (flock(number, LOCK_SH | LOCK_NB) == 0) unlinkat(place.folder.get(), name.c_str(), 0);
  }
}

void Replacement::finish(bool must_sync) {
  // A file system without modes refuses, and has none to keep.
  if (old_mode_) fchmod(file_.get(), *old_mode_);
  // A crash must not leave neither the old bytes nor the new. Some file systems report failed writes only on a close.
  if (((old_mode_ || must_sync) && fsync(file_.get()) != 0) || close(dup(file_.get())) != 0) {
    throw errno_error(place_.path);
  }
}

void Replacement::install() {
  const int folder = place_.folder.get();
  if (renameat(folder, name_.c_str(), folder, place_.path.filename().c_str()) != 0) throw errno_error(place_.path);
  name_.clear();
}

bool Replacement::install_if_free() {
  const int folder = place_.folder.get();
  if (renameat2(folder, name_.c_str(), folder, place_.path.filename().c_str(), RENAME_NOREPLACE) == 0) {
    name_.clear();
    return true;
  }
  // NFS, for one, lacks that flag.
  if (errno != EEXIST && errno != EINVAL) throw errno_error(place_.path);
  if (place_.find_file()) return false;
  install();
  return true;
}

}  // namespace crowfly::client
