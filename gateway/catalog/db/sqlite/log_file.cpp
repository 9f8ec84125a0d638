#include "gateway/catalog/db/sqlite/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <fstream>
#include <tuple>
#include <vector>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/sqlite/page_checksums.h"
#include "platform/descriptor.h"

namespace crowfly::gateway {
namespace {

constexpr off_t kLogBytesKept = 32 << 20;

// From SQLite's file format.
constexpr size_t kHeaderBytes = 32;
constexpr size_t kFrameHeaderBytes = 24;
constexpr size_t kIndexHeaderBytes = 48;
constexpr size_t kWordBytes = 4;

using Sum = std::array<uint32_t, 2>;
using Bytes = std::span<const unsigned char>;

Sum two_words_at(Bytes bytes, size_t offset) {
  return {boost::endian::load_big_u32(&bytes[offset]), boost::endian::load_big_u32(&bytes[offset + kWordBytes])};
}

Sum continued(Sum sum, Bytes bytes) {
  for (size_t at = 0; at < bytes.size(); at += 2 * kWordBytes) {
    sum[0] += boost::endian::load_little_u32(&bytes[at]) + sum[1];
    sum[1] += boost::endian::load_little_u32(&bytes[at + kWordBytes]) + sum[0];
  }
  return sum;
}

bool fill(std::ifstream& file, std::span<unsigned char> bytes) {
  return file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)).good();
}

struct LastCommit {
  Sum salt{};
  uint32_t frames = 0;
};

// SQLite enters a commit in the log's index only after syncing it. A power cut can leave the index behind the log, but
// never ahead.
LastCommit last_commit_in_index(const std::filesystem::path& database) {
  std::ifstream index(std::filesystem::weakly_canonical(database).string() + "-shm", std::ios::binary);
  std::array<unsigned char, kIndexHeaderBytes> header{};
  if (!fill(index, header)) return {};
  const auto word_at = [&header](size_t offset) { return boost::endian::load_little_u32(&header[offset]); };
  if (Sum{word_at(40), word_at(44)} != continued({}, Bytes(header).first(40))) return {};
  return {two_words_at(header, 32), word_at(16)};
}

std::filesystem::path mark_of(const std::filesystem::path& database) { return database.string() + "-unsynced"; }

}  // namespace

bool is_marked_unsynced(const std::filesystem::path& database) { return std::filesystem::exists(mark_of(database)); }

void mark_unsynced(const std::filesystem::path& database) {
  const std::filesystem::path mark = std::filesystem::absolute(mark_of(database));
  const std::string what = "cannot make " + mark.string();
  const platform::Descriptor file(open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), what);
  const platform::Descriptor folder(open(mark.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), what);
  if (fsync(folder.get()) != 0) platform::throw_system_error(what);
}

void unmark_unsynced(const std::filesystem::path& database) {
  std::error_code ignored;  // The next start then only reads the journal more carefully.
  std::filesystem::remove(mark_of(database), ignored);
}

std::filesystem::path log_of(const std::filesystem::path& database) {
  return std::filesystem::weakly_canonical(database).string() + "-wal";
}

// A power cut can tear only the last transaction, since each is synced before the next is written. So a bad frame is
// damage if some later frame's sum continues from that of a commit, or if the index shows that it had been synced.
void require_whole_log(const std::filesystem::path& database) {
  const LastCommit indexed = last_commit_in_index(database);
  std::ifstream log(log_of(database), std::ios::binary);
  if (!log) return;
  std::array<unsigned char, kHeaderBytes> header{};
  // SQLite would delete the log, and make a new database.
  if (fill(log, header) && (!std::filesystem::exists(database) || std::filesystem::is_empty(database))) {
    throw CatalogDamaged(CatalogDamaged::Place::file, "it has a log, but its own file is empty or missing");
  }
  if (is_marked_unsynced(database)) return;  // Any part may be torn, and the journal has it all.
  const Sum salt = two_words_at(header, 16);
  Sum sum = two_words_at(header, 24);
  const bool has_header = salt != Sum{} && sum == continued({}, Bytes(header).first(24));
  bool is_broken = !has_header;
  bool is_after_commit = false;
  uint32_t whole_frames = 0;
  for (std::array<unsigned char, kFrameHeaderBytes + sql::kPageBytes> frame{}; fill(log, frame);) {
    const Sum expected = continued(continued(sum, Bytes(frame).first(8)), Bytes(frame).last(sql::kPageBytes));
    sum = two_words_at(frame, 16);
    // Frames with another salt are left from before the log was last rewound.
    const bool follows = sum == expected && (!has_header || two_words_at(frame, 8) == salt);
    if (follows && is_broken && is_after_commit) {
      throw CatalogDamaged(CatalogDamaged::Place::file, "its log has commits after a part that fails its checksum");
    }
    is_broken |= !follows;
    if (!is_broken) ++whole_frames;
    is_after_commit = two_words_at(frame, 0)[1] != 0;
  }
  if (whole_frames < indexed.frames && (!has_header || salt == indexed.salt)) {
    throw CatalogDamaged(CatalogDamaged::Place::file, "its log has lost commits that were acknowledged");
  }
}

void make_log_durable(const std::filesystem::path& database) {
  const std::string path = log_of(database);
  if (!std::filesystem::exists(path) || std::filesystem::is_empty(path)) return;
  const platform::Descriptor log(open(path.c_str(), O_RDWR | O_CLOEXEC), "cannot open " + path);
  const auto check = [&path](bool succeeded) {
    if (!succeeded) platform::throw_system_error("cannot write " + path);
  };
  std::vector<std::byte> buffer(1 << 20);
  for (off_t offset = 0;;) {
    const ssize_t bytes = pread(log.get(), buffer.data(), buffer.size(), offset);
    check(bytes >= 0);
    if (bytes == 0) break;
    const ssize_t written = pwrite(log.get(), buffer.data(), bytes, offset);
    check(written > 0);
    offset += written;
  }
  check(fdatasync(log.get()) == 0);
}

void keep_room_for_the_log(const std::filesystem::path& database) {
  const int log = open(log_of(database).c_str(), O_WRONLY | O_CLOEXEC);
  if (log < 0) return;
  std::ignore = fallocate(log, FALLOC_FL_KEEP_SIZE, 0, kLogBytesKept);
  close(log);
}

}  // namespace crowfly::gateway
