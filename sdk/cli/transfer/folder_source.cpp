#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "sdk/cli/transfer/source.h"
#include "sdk/cli/transfer/walk.h"
#include "sdk/client/transfer/local_file.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kReadBytes = 4 << 20;

// How many links in a row lead from the name to its file. Those to the folders above it count as one.
unsigned links_to(const fs::path& real_top, const std::string& name) {
  constexpr unsigned kMostLinks = 41;  // More than Linux follows.
  std::error_code gone;
  fs::path path = real_top / name;
  unsigned links = fs::canonical(path.parent_path(), gone) == path.parent_path() ? 0 : 1;
  for (; links < kMostLinks && fs::is_symlink(path, gone); ++links) {
    path = path.parent_path() / fs::read_symlink(path, gone);
  }
  return links;
}

class FolderSource final : public TransferSource {
 public:
  explicit FolderSource(const Run& run)
      : run_(run), folder_(run.options.source), absolute_folder_(fs::absolute(folder_)) {}

  std::string url_of(const std::string& name) const override { return folder_ / name; }

  std::string identity_of(const std::string& name) const override {
    return (absolute_folder_ / name).lexically_normal();
  }

  void list(const std::function<void(Original)>& visit) override {
    walk(/*follows_links=*/run_.options.command != TransferOptions::Command::move, visit);
  }

  std::vector<std::vector<Original>> list_links() override {
    std::error_code left_to_the_walk;
    const fs::path real_top = fs::canonical(folder_, left_to_the_walk);
    std::vector<std::vector<Original>> rounds;
    walk(/*follows_links=*/true, [&](Original original) {
      const size_t links = links_to(real_top, original.name);
      rounds.resize(std::max(rounds.size(), links));
      if (links > 0) rounds[links - 1].push_back(std::move(original));
    });
    std::ranges::reverse(rounds);
    return rounds;
  }

  Original look_up(const std::string& name) override {
    const fs::path file = folder_ / name;
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) throw client::errno_error(file);
    if (!S_ISREG(status.st_mode)) throw client::file_error(file, "is not a regular file");
    return {name, static_cast<uint64_t>(status.st_size), modified_ns(status)};
  }

  bool has(const std::string& name) override {
    // Not by operator/, for which a key that starts with a slash would be an absolute path.
    const std::string path = folder_.string() + '/' + name;
    struct stat status{};
    if (stat(path.c_str(), &status) == 0) return S_ISDIR(status.st_mode) == name.ends_with('/');
    // A link that leads nowhere may lead to a volume that is not mounted.
    if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG) return lstat(path.c_str(), &status) == 0;
    throw client::errno_error(path);
  }

  Description describe(const Original& /*original*/) override { return {}; }

  Reading read(const Original& original, const Sink& sink) override {
    const Source next = open(original);
    layout::Hasher hasher = new_hasher();
    std::vector<std::byte> buffer(std::min(original.size + 1, kReadBytes));
    while (const size_t count = next(buffer)) {
      const auto bytes = std::span(buffer).first(count);
      if (run_.options.verifies()) hasher.update(bytes);
      sink(bytes);
    }
    return {hasher.finish()};
  }

  Source open(const Original& original) override {
    const fs::path file = folder_ / original.name;
    // Without blocking, in case a pipe has taken its place.
    const auto input = std::make_shared<platform::Descriptor>(client::open_path(file, O_RDONLY | O_NONBLOCK));
    return [this, original, file, input, done = uint64_t{0}](std::span<std::byte> room) mutable -> size_t {
      const size_t count =
          client::persist(file, run_.stop, [&] { return ::read(input->get(), room.data(), room.size()); });
      done += count;
      if (done > original.size ||
          (count == 0 && (done < original.size || !is_as_listed(original, client::status_of(*input, file))))) {
        throw changed_meanwhile(file, ErrorKind::file);
      }
      return count;
    };
  }

  void remove(const Original& original, const Description& /*description*/, const Reading& reading) override {
    const fs::path file = folder_ / original.name;
    const client::Place place = place_to_remove(original.name);
    const auto is_unchanged = [&] {
      struct stat status{};
      if (fstatat(place.folder.get(), file.filename().c_str(), &status, 0) != 0) throw client::errno_error(file);
      return is_as_listed(original, status);
    };
    // By its bytes too, since a write need not change the time.
    if (!is_unchanged() || read(original, [](auto) {}).checksum != reading.checksum || !is_unchanged()) {
      throw changed_since_copied(file);
    }
    if (unlinkat(place.folder.get(), file.filename().c_str(), 0) != 0) throw client::errno_error(file);
  }

 private:
  void walk(bool follows_links, const std::function<void(Original)>& visit) {
    const auto fail = [this](const Error& error) {
      if (reported_.insert(error.what()).second) run_.console.fail(error);
    };
    const auto add = [&](const std::string& name) {
      client::throw_if_stopped(run_.stop);
      Original original;
      try {
        original = look_up(name);
      } catch (const Error& error) {
        return fail(error);
      }
      visit(std::move(original));
    };
    Walk{run_.options.filters, follows_links, add, fail}.run(folder_);
  }

  bool is_as_listed(const Original& original, const struct stat& status) const {
    return std::cmp_equal(status.st_size, original.size) &&
           (!run_.options.verifies() || modified_ns(status) == original.modified_ns);
  }

  client::Place place_to_remove(const std::string& name) const try {
    if (auto place = client::Place::beneath(folder_, name, client::Place::Folders::find)) return *std::move(place);
    throw changed_since_copied(url_of(name));
  } catch (const Error& error) {
    if (error.code() != client::kPathConflict) throw;
    throw client::file_error(url_of(name), "it was copied but not removed, since a link to a folder leads to it");
  }

  const Run& run_;
  const fs::path folder_;
  const fs::path absolute_folder_;
  std::set<std::string> reported_;  // A move walks twice.
};

}  // namespace

std::unique_ptr<TransferSource> folder_source(const Run& run) { return std::make_unique<FolderSource>(run); }

}  // namespace crowfly::cli
