#include "gateway/catalog/db/sqlite/page_checksums.h"

#include <sqlite3.h>

#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <cstring>
#include <new>

#include "layout/crc.h"

namespace crowfly::gateway::sql {
namespace {

constexpr int kLeastPageBytes = 512;
constexpr size_t kReservedBytesAt = 20;
constexpr size_t kUserVersionAt = 60;
constexpr uint32_t kFirstChecksummedFormat = 8;

// The CRC, and two words that offset it.
using Trailer = std::array<uint32_t, 3>;
static_assert(sizeof(Trailer) == kChecksumBytes && std::endian::native == std::endian::little);

// It follows the system's own file in memory, and stands in for that file's methods.
struct Methods {
  sqlite3_io_methods checked;
  const sqlite3_io_methods* plain;
  sqlite3_int64 checked_from;
};

sqlite3_vfs& system_vfs() {
  static sqlite3_vfs* const kVfs = sqlite3_vfs_find(nullptr);
  return *kVfs;
}

const Methods& methods_of(const sqlite3_file* file) { return *reinterpret_cast<const Methods*>(file->pMethods); }

// All else that SQLite reads and writes is a header, or a page together with one.
bool is_page(int bytes) { return bytes >= kLeastPageBytes && std::has_single_bit(static_cast<unsigned>(bytes)); }

// Not of its place, so that a page stays valid when any SQLite moves it from the log to the database.
uint32_t crc_of(std::span<const std::byte> page) { return layout::crc32c(page.first(page.size() - kChecksumBytes)); }

Trailer trailer_of(std::span<const std::byte> page) {
  Trailer trailer{};
  std::memcpy(trailer.data(), page.last(kChecksumBytes).data(), kChecksumBytes);
  return trailer;
}

int read_checked(sqlite3_file* file, void* data, int bytes, sqlite3_int64 offset) {
  const int result = methods_of(file).plain->xRead(file, data, bytes, offset);
  if (!is_page(bytes) || offset < methods_of(file).checked_from) return result;
  // A short read is filled with zeroes, which fail too.
  if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ) return result;
  const std::span page(static_cast<const std::byte*>(data), bytes);
  return trailer_of(page)[0] == crc_of(page) ? result : SQLITE_CORRUPT;
}

// SQLite has by now summed the page for its frame in the log, and recovery drops a frame whose sum is wrong. Taking
// the change from each of the last two words leaves that sum as it was.
int write_checked(sqlite3_file* file, const void* data, int bytes, sqlite3_int64 offset) {
  if (is_page(bytes)) {
    const std::span page(static_cast<std::byte*>(const_cast<void*>(data)), bytes);
    const Trailer old = trailer_of(page);
    const uint32_t change = crc_of(page) - old[0];
    const Trailer trailer{old[0] + change, old[1] - change, old[2] - change};
    std::memcpy(page.last(kChecksumBytes).data(), trailer.data(), kChecksumBytes);
  }
  return methods_of(file).plain->xWrite(file, data, bytes, offset);
}

// Two fields must say that it has none, so that damage to one cannot turn them off.
int look_for_checksums(sqlite3_file* database, bool& has_them) {
  std::array<unsigned char, kUserVersionAt + 4> header{};
  const int result = database->pMethods->xRead(database, header.data(), header.size(), 0);
  const bool is_new = result == SQLITE_IOERR_SHORT_READ;
  has_them = is_new || header[kReservedBytesAt] != 0 ||
             boost::endian::load_big_u32(&header[kUserVersionAt]) >= kFirstChecksummedFormat;
  return is_new ? SQLITE_OK : result;
}

// A plain SQLite's .backup changes only the first page. Its VACUUM makes them all anew, with no checksums.
sqlite3_int64 start_of_foreign_checksums(sqlite3_file* database) {
  Trailer first{};
  const int result = database->pMethods->xRead(database, first.data(), kChecksumBytes, kPageBytes - kChecksumBytes);
  return result == SQLITE_OK && first == Trailer{} ? INT64_MAX : kPageBytes;
}

int open_checked(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* flags_out) {
  int result = system_vfs().xOpen(&system_vfs(), name, file, flags, flags_out);
  if (result != SQLITE_OK) return result;
  bool has_checksums = false;
  if ((flags & SQLITE_OPEN_MAIN_DB) != 0) result = look_for_checksums(file, has_checksums);
  if ((flags & SQLITE_OPEN_WAL) != 0)
    has_checksums = sqlite3_database_file_object(name)->pMethods->xRead == read_checked;
  if (!has_checksums) return result;
  const bool is_foreign = (flags & SQLITE_OPEN_MAIN_DB) != 0 && sqlite3_uri_boolean(name, "foreign", 0) != 0;
  const sqlite3_int64 checked_from = is_foreign ? start_of_foreign_checksums(file) : 0;

  auto* methods = new (reinterpret_cast<std::byte*>(file) + system_vfs().szOsFile)
      Methods{*file->pMethods, file->pMethods, checked_from};
  methods->checked.iVersion = 2;  // Version 3 may map pages, and so read them unchecked.
  methods->checked.xRead = read_checked;
  methods->checked.xWrite = write_checked;
  file->pMethods = &methods->checked;
  return result;
}

const char* register_vfs() {
  static sqlite3_vfs vfs = system_vfs();
  vfs.zName = "crowfly-checksums";
  vfs.szOsFile += sizeof(Methods);
  vfs.xOpen = open_checked;
  sqlite3_vfs_register(&vfs, /*makeDflt=*/0);
  return vfs.zName;
}

}  // namespace

const char* checksumming_vfs() {
  static const char* const kName = register_vfs();
  return kName;
}

}  // namespace crowfly::gateway::sql
