#include "sdk/client/transfer/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/algorithm/string/split.hpp>
#include <system_error>

#include "crowfly/client.h"
#include "platform/descriptor.h"
#include "platform/text.h"
#include "sdk/client/http/openssl_call.h"
#include "sdk/client/transfer/put.h"

namespace crowfly {
namespace {

namespace fs = std::filesystem;
using platform::Descriptor;

constexpr int kMaxLinks = 40;

[[noreturn]] void fail(const fs::path& path, std::string_view cause) {
  throw Error(ErrorKind::file, fmt::format("{}: {}", path.string(), cause));
}

[[noreturn]] void fail_with_errno(const fs::path& path) { fail(path, std::generic_category().message(errno)); }

// Repeats a system call that a signal cut short. That is how a stop reaches a thread that waits on a pipe.
template <class SystemCall>
auto persist(const fs::path& path, const std::stop_token& stop, const SystemCall& call) {
  while (true) {
    client::throw_if_stopped(stop);
    if (const auto result = call(); result >= 0) return result;
    if (errno != EINTR) fail_with_errno(path);
  }
}

Descriptor open_path(const fs::path& path, int flags, const std::stop_token& stop) {
  return {persist(path, stop, [&] { return open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY); }), ""};
}

struct stat status_of(const Descriptor& file, const fs::path& path) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_with_errno(path);
  return status;
}

Sink sink_into(const Descriptor& file, const fs::path& path, const std::stop_token& stop) {
  return [&file, &path, &stop](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      bytes = bytes.subspan(persist(path, stop, [&] { return write(file.get(), bytes.data(), bytes.size()); }));
    }
  };
}

// A hidden file that takes the place of another in its folder, or else is removed.
class Replacement {
 public:
  Replacement(const Descriptor& folder, fs::path path) : folder_(folder.get()), path_(std::move(path)) {
    struct stat old{};
    replaces_ = fstatat(folder_, path_.filename().c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0;
    if (!replaces_ && errno != ENOENT) fail_with_errno(path_);
    if (replaces_ && S_ISLNK(old.st_mode)) fail(path_, "is a symbolic link, which a key may not lead to");
    if (replaces_ && !S_ISREG(old.st_mode)) fail(path_, S_ISDIR(old.st_mode) ? "is a folder" : "is not a regular file");

    name_ = ".crowfly-" + platform::to_hex(client::random_bytes(8)) + ".part";
    const mode_t mode = replaces_ ? old.st_mode & 0777 : 0666;
    const int number = openat(folder_, name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (number < 0) fail_with_errno(path_);
    file_ = Descriptor(number, "");
    // Undoes the umask. A file system without modes refuses, and has nothing to undo.
    if (replaces_) fchmod(number, mode);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (!name_.empty()) unlinkat(folder_, name_.c_str(), 0);
  }

  void fill_and_install(const std::stop_token& stop, bool must_sync, const client::Fill& fill) {
    fill(sink_into(file_, path_, stop));
    // A crash must not leave neither the old bytes nor the new. Some file systems report failed writes only on a close.
    if (((replaces_ || must_sync) && fdatasync(file_.get()) != 0) || close(dup(file_.get())) != 0)
      fail_with_errno(path_);
    if (renameat(folder_, name_.c_str(), folder_, path_.filename().c_str()) != 0) fail_with_errno(path_);
    name_.clear();
    if (!must_sync) return;
    const int folder = openat(folder_, ".", O_RDONLY | O_CLOEXEC);
    if (folder < 0 || fsync(Descriptor(folder, "").get()) != 0) fail_with_errno(path_);
  }

 private:
  const int folder_;
  const fs::path path_;
  std::string name_;
  Descriptor file_;
  bool replaces_ = false;
};

// Where a path leads, even if nothing is there yet.
fs::path follow_links(fs::path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  fail(path, "has too many symbolic links");
}

}  // namespace

PutResult Client::upload_file(const PutRequest& request, const fs::path& file) const {
  const Descriptor input = open_path(file, O_RDONLY, request.stop);
  const struct stat status = status_of(input, file);
  if (S_ISDIR(status.st_mode)) fail(file, "is a folder");
  if (!S_ISREG(status.st_mode)) {
    const Source source = [&](std::span<std::byte> room) {
      return persist(file, request.stop, [&] { return read(input.get(), room.data(), room.size()); });
    };
    return put_object(request, source);
  }

  const auto size = static_cast<uint64_t>(status.st_size);
  if (request.size && *request.size != size) throw client::wrong_size(request, size);
  PutRequest sized = request;
  sized.size = size;
  return client::put_replayable(*context_, sized, [&] {
    return [&, done = uint64_t{0}](std::span<std::byte> room) mutable -> size_t {
      const size_t count =
          persist(file, request.stop, [&] { return pread(input.get(), room.data(), room.size(), done); });
      done += count;
      if (done > size || (count == 0 && (done < size || status_of(input, file).st_size != status.st_size))) {
        fail(file, "its size changed while it was read, so nothing was stored");
      }
      if (request.progress) request.progress(done, size);
      return count;
    };
  });
}

void client::fill_file(const fs::path& file, const std::stop_token& stop, bool must_sync, const client::Fill& fill) {
  if (struct stat status{}; stat(file.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return fill(sink_into(open_path(file, O_WRONLY, stop), file, stop));
  }
  const fs::path target = follow_links(file);
  if (!target.has_filename()) fail(file, "is not a file's name");
  const Descriptor folder = open_path(target.has_parent_path() ? target.parent_path() : ".", O_PATH | O_DIRECTORY, {});
  Replacement(folder, target).fill_and_install(stop, must_sync, fill);
}

GetResult Client::download_file(const GetRequest& request, const fs::path& file) const {
  GetResult result;
  client::fill_file(file, request.stop, /*must_sync=*/false,
                    [&](const Sink& sink) { result = get_object(request, sink); });
  return result;
}

GetResult Client::download_beneath(const GetRequest& request, const fs::path& folder, std::string_view name) const {
  std::vector<std::string> parts;
  boost::split(parts, name, [](char letter) { return letter == '/'; });
  for (const std::string& part : parts) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != std::string::npos) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{}: not saved beneath {}, since its name has a NUL or an empty, \".\" or \"..\" part",
                              client::object_url(request.bucket, request.key), folder.string()));
    }
  }
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) fail(folder, problem.message());

  // Each step is taken from the last one's descriptor, so a link that appears meanwhile is not followed either.
  fs::path path = folder;
  Descriptor parent = open_path(folder, O_PATH | O_DIRECTORY, {});
  for (const std::string& part : std::span(parts).first(parts.size() - 1)) {
    path /= part;
    if (mkdirat(parent.get(), part.c_str(), 0777) != 0 && errno != EEXIST) fail_with_errno(path);
    const int child = openat(parent.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (child < 0 && errno == ENOTDIR) fail(path, "is a file or a symbolic link, which a key may not lead through");
    if (child < 0) fail_with_errno(path);
    parent = Descriptor(child, "");
  }
  GetResult result;
  Replacement(parent, path / parts.back()).fill_and_install(request.stop, /*must_sync=*/false, [&](const Sink& sink) {
    result = get_object(request, sink);
  });
  return result;
}

}  // namespace crowfly
