#include <fcntl.h>
#include <fmt/core.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/algorithm/string/case_conv.hpp>
#include <mutex>
#include <sstream>
#include <unordered_set>

#include "layout/crc.h"
#include "platform/text.h"
#include "sdk/cli/transfer/destination.h"
#include "sdk/cli/transfer/walk.h"
#include "sdk/client/transfer/local_file.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;
using client::Place;
using platform::Descriptor;

// "MARK MODIFIED_NS CHECKSUM". An edit leaves the attribute in place, so it says what the file was when it was marked.
constexpr const char* kMarkAttribute = "user.crowfly.origin";
constexpr int64_t kNsPerSecond = 1'000'000'000;
constexpr size_t kReadBackBytes = 1 << 20;

std::string stamp_of(const struct stat& status) {
  return fmt::format("{} {} {} {}.{}", status.st_ino, status.st_size, modified_ns(status), status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

// Where there are no attributes, the fraction of a second says which version of which original the file is.
int64_t time_as_mark(const Original& original, const std::string& mark) {
  const uint32_t fraction = layout::crc32c(platform::bytes_of(mark)) % (kNsPerSecond - 1) + 1;
  return original.modified_ns / kNsPerSecond * kNsPerSecond + fraction;
}

// A file system that refuses is still a place for the bytes.
void set_time(const Descriptor& file, int64_t ns) {
  const std::array<timespec, 2> times{timespec{0, UTIME_OMIT}, timespec{ns / kNsPerSecond, ns % kNsPerSecond}};
  futimens(file.get(), times.data());
}

// A file system that ignores case gives two keys one file, so a move of the second would destroy the first.
void refuse_other_spelling(const Place& place) {
  const std::string name = place.path.filename();
  const auto is_there = [&place](const std::string& spelt) {
    return faccessat(place.folder.get(), spelt.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  };
  const std::string lower = platform::lower_case(name);
  const std::string upper = boost::to_upper_copy(name);
  const bool has_case = lower != upper || std::ranges::any_of(name, [](unsigned char byte) { return byte >= 0x80; });
  if (!has_case || !is_there(lower) || !is_there(upper)) return;  // That spares most file systems the search.
  std::error_code unreadable;
  for (fs::directory_iterator entry(place.path.parent_path(), unreadable); entry != fs::directory_iterator();
       entry.increment(unreadable)) {
    if (entry->path().filename() == name) return;
  }
  throw client::file_error(place.path, "not moved there, since this file system takes it for another file's name");
}

class FolderDestination final : public TransferDestination {
 public:
  FolderDestination(const Run& run, TransferSource& source)
      : run_(run), source_(source), top_(run.options.destination) {
    if (std::error_code ignored; fs::exists(top_, ignored) && !fs::is_directory(top_, ignored)) {
      throw Error(ErrorKind::file, top_.string() + " is not a folder");
    }
  }

  std::string url_of(const std::string& name) const override { return top_ / name; }

  bool takes(const Copy& copy) const override {
    const bool is_marker = copy.original.is_folder_marker();
    if (is_marker && !run_.options.verifies()) return false;
    if (is_marker && copy.name.empty()) return true;
    Place::check_name(source_.url_of(copy.original.name), top_, copy.name.substr(0, copy.name.size() - is_marker));
    return true;
  }

  bool needs_descriptions() const override { return false; }

  std::optional<Existing> find(const Copy& copy, const Origin& origin) override {
    const std::optional<Place> place = Place::beneath(top_, copy.name, Place::Folders::find);
    if (place && copy.original.is_folder_marker()) return Existing{.mark = origin.mark()};
    if (!place || !place->find_file()) return std::nullopt;
    const Descriptor file = open_in(*place);
    const struct stat status = client::status_of(file, place->path);
    Existing existing{static_cast<uint64_t>(status.st_size), stamp_of(status)};
    std::string attribute(256, '\0');
    attribute.resize(std::max<ssize_t>(fgetxattr(file.get(), kMarkAttribute, attribute.data(), attribute.size()), 0));
    int64_t marked_ns = 0;
    if (std::istringstream(attribute) >> existing.mark >> marked_ns >> existing.checksum) {
      // It is then no known version, and only its checksum can tell whether it was edited.
      if (marked_ns != modified_ns(status)) existing.mark.erase(0, existing.mark.find('.'));
    } else {
      existing.mark = modified_ns(status) == time_as_mark(copy.original, origin.mark()) ? origin.mark() : "";
    }
    return existing;
  }

  bool is_intact(const Copy& copy, const Existing& existing) override {
    return platform::to_hex(checksum_of(copy).digest) == existing.checksum;
  }

  bool is_described_alike(const Copy& /*copy*/, const Existing& /*existing*/) override { return true; }

  bool has_bytes(const Copy& copy, const Existing& /*existing*/, const layout::Checksum& checksum) override {
    return checksum_of(copy) == checksum;
  }

  void store(Copy& copy) override {
    const bool verifies = run_.options.verifies();
    const Place place = prepare(copy.name);
    if (copy.original.is_folder_marker()) {
      copy.stored = Stored{.bytes = 0};
      return;
    }
    client::Replacement replacement(place);
    const Sink write = client::sink_into(replacement.file(), place.path, run_.stop);
    const Reading reading = source_.read(copy.original, [&](std::span<const std::byte> bytes) {
      write(bytes);
      run_.console.advance(static_cast<int64_t>(bytes.size()), std::nullopt);
    });
    if (verifies) set_time(replacement.file(), copy.original.modified_ns);
    if (!copy.mark.empty()) set_mark(replacement.file(), copy, reading);
    replacement.finish(verifies);
    if (verifies) {
      posix_fadvise(replacement.file().get(), 0, 0, POSIX_FADV_DONTNEED);  // So that the disk is read, not the cache.
      if (checksum_of(replacement.file(), place.path) != reading.checksum) {
        throw Error(ErrorKind::corrupt, place.path.string() + ": the copy did not read back right; check the disk");
      }
    }
    if (!install(replacement, place, copy.conditions)) {
      throw Error(ErrorKind::file, place.path.string() + ": it was written meanwhile", "PreconditionFailed", 412);
    }
    if (verifies) place.sync_folder();
    copy.reading = reading;
    copy.stored = Stored::of(reading.object);
  }

  // A file is verified before it takes its name.
  void verify(Copy& /*copy*/) override {}

  void list(const std::function<void(Original)>& visit) override {
    if (std::error_code ignored; !fs::exists(top_, ignored)) return;
    const auto add = [&](const std::string& name) {
      client::throw_if_stopped(run_.stop);
      struct stat status{};
      if (lstat((top_ / name).c_str(), &status) != 0) {
        if (errno == ENOENT) return;
        throw client::errno_error(top_ / name);
      }
      visit({name, static_cast<uint64_t>(status.st_size), modified_ns(status), stamp_of(status)});
    };
    Walk{run_.options.filters, /*follows_links=*/false, add, [](const Error& error) { throw Error(error); }}.run(top_);
  }

  void remove(const Original& listed) override {
    const std::optional<Place> place = Place::beneath(top_, listed.name, Place::Folders::find);
    const std::optional<struct stat> status = place ? place->find_file() : std::nullopt;
    if (!status) return;
    // Not by its stamp, which the deletion of another link to it changes.
    if (modified_ns(*status) != listed.modified_ns || std::cmp_not_equal(status->st_size, listed.size)) {
      throw changed_since_listed(place->path);
    }
    if (unlinkat(place->folder.get(), place->path.filename().c_str(), 0) != 0) throw client::errno_error(place->path);
    remove_emptied(fs::path(listed.name).parent_path());
  }

 private:
  // Without blocking, in case a pipe has taken its place.
  Descriptor open_in(const Place& place) const {
    const auto open = [&] {
      return openat(place.folder.get(), place.path.filename().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    };
    return {client::persist(place.path, run_.stop, open), ""};
  }

  layout::Checksum checksum_of(const Descriptor& file, const fs::path& path) const {
    layout::Hasher hasher = new_hasher();
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(kReadBackBytes);
    off_t done = 0;
    const auto read_more = [&] { return pread(file.get(), buffer.get(), kReadBackBytes, done); };
    while (const ssize_t count = client::persist(path, run_.stop, read_more)) {
      hasher.update({buffer.get(), static_cast<size_t>(count)});
      done += count;
    }
    return hasher.finish();
  }

  layout::Checksum checksum_of(const Copy& copy) const {
    if (copy.original.is_folder_marker()) return new_hasher().finish();
    const std::optional<Place> place = Place::beneath(top_, copy.name, Place::Folders::find);
    if (!place) throw client::file_error(url_of(copy.name), "it was deleted meanwhile; run the command again");
    return checksum_of(open_in(*place), place->path);
  }

  void set_mark(const Descriptor& file, const Copy& copy, const Reading& reading) {
    const std::string attribute =
        fmt::format("{} {} {}", copy.mark, modified_ns(client::status_of(file, url_of(copy.name))),
                    platform::to_hex(reading.checksum.digest));
    if (fsetxattr(file.get(), kMarkAttribute, attribute.data(), attribute.size(), 0) == 0) return;
    set_time(file, time_as_mark(copy.original, copy.mark));
    if (lacks_attributes_.exchange(true)) return;
    run_.console.warn(top_.string() +
                      " has no extended attributes, so a later sync needs --overwrite to replace these copies");
  }

  bool install(client::Replacement& replacement, const Place& place, const Conditions& conditions) const {
    if (run_.options.command == TransferOptions::Command::move) {
      if (replacement.install_if_free()) return true;
      refuse_other_spelling(place);
    }
    if (!conditions.if_none_match.empty()) return replacement.install_if_free();
    if (!conditions.if_match.empty()) {
      const std::optional<struct stat> status = place.find_file();
      if (!status) return replacement.install_if_free();
      if (stamp_of(*status) != conditions.if_match) return false;
    }
    replacement.install();
    return true;
  }

  // The first time for each folder, it syncs the way there, and removes what a run that was killed has left.
  Place prepare(const std::string& name) {
    const size_t folder = std::hash<std::string>()(name.substr(0, name.rfind('/') + 1));
    std::unique_lock lock(mutex_);
    const bool is_new = !prepared_.contains(folder);
    lock.unlock();
    const bool syncs = is_new && run_.options.verifies();
    Place place = *Place::beneath(top_, name, syncs ? Place::Folders::make_durably : Place::Folders::make);
    if (is_new) client::Replacement::remove_abandoned(place);
    lock.lock();
    prepared_.insert(folder);
    return place;
  }

  // Since a folder can be in the way of a later file.
  void remove_emptied(fs::path name) {
    for (; !name.empty(); name = name.parent_path()) {
      if (std::error_code gone; !fs::is_empty(top_ / name, gone) || source_.has(name.string() + '/')) return;
      const std::optional<Place> place = Place::beneath(top_, name.native(), Place::Folders::find);
      if (!place || unlinkat(place->folder.get(), name.filename().c_str(), AT_REMOVEDIR) != 0) return;
    }
  }

  const Run& run_;
  TransferSource& source_;
  const fs::path top_;
  std::atomic<bool> lacks_attributes_ = false;
  std::mutex mutex_;
  std::unordered_set<size_t> prepared_;
};

}  // namespace

std::unique_ptr<TransferDestination> folder_destination(const Run& run, TransferSource& source) {
  return std::make_unique<FolderDestination>(run, source);
}

}  // namespace crowfly::cli
