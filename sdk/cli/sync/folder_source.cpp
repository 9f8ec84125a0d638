#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "platform/descriptor.h"
#include "sdk/cli/sync/source.h"
#include "sdk/cli/walk.h"
#include "sdk/client/clock.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kReadBytes = 4 << 20;

int64_t modified_ns(const struct stat& status) {
  // Unsigned, so that a date centuries away wraps rather than overflows.
  return static_cast<int64_t>(static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec);
}

Error from_errno(const std::string& file) {
  return {ErrorKind::file, file + ": " + std::generic_category().message(errno)};
}

class FolderSource final : public SyncSource {
 public:
  FolderSource(fs::path folder, Console& console, std::stop_token stop)
      : folder_(std::move(folder)),
        absolute_folder_(fs::absolute(folder_)),
        console_(console),
        stop_(std::move(stop)) {}

  std::string url_of(const Original& original) const override { return folder_ / original.name; }

  std::string identity_of(const Original& original) const override {
    return (absolute_folder_ / original.name).lexically_normal();
  }

  void list(const std::function<void(Original)>& visit) override {
    walk_files(folder_, console_, [&](const fs::path& file, const std::string& name) {
      client::throw_if_stopped(stop_);
      struct stat status{};
      if (stat(file.c_str(), &status) != 0) return console_.fail(from_errno(file));
      visit({name, static_cast<uint64_t>(status.st_size), modified_ns(status)});
    });
  }

  Description describe(const Original& /*original*/) override { return {}; }

  bool read(const Original& original, const Sink& sink) override {
    const std::string file = url_of(original);
    // Without blocking, in case a pipe has taken its place.
    const int number = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (number < 0) throw from_errno(file);
    const platform::Descriptor input(number, "");
    std::vector<std::byte> buffer(std::min(original.size, kReadBytes));
    uint64_t done = 0;
    while (done < original.size) {
      client::throw_if_stopped(stop_);
      const ssize_t count = ::read(number, buffer.data(), std::min<uint64_t>(buffer.size(), original.size - done));
      if (count == 0) break;
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) throw from_errno(file);
      sink(std::span(buffer).first(count));
      done += count;
    }
    struct stat status{};
    if (fstat(number, &status) != 0) throw from_errno(file);
    if (done != original.size || std::cmp_not_equal(status.st_size, done) ||
        modified_ns(status) != original.modified_ns) {
      throw Error(ErrorKind::file, file + ": it changed meanwhile, and was not copied; sync again");
    }
    return false;
  }

 private:
  const fs::path folder_;
  const fs::path absolute_folder_;
  Console& console_;
  const std::stop_token stop_;
};

}  // namespace

std::unique_ptr<SyncSource> folder_source(const std::string& folder, Console& console, std::stop_token stop) {
  return std::make_unique<FolderSource>(folder, console, std::move(stop));
}

}  // namespace crowfly::cli
