#include "gateway/catalog/db/sqlite/nonblocking_reads.h"

#include <sqlite3.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <initializer_list>

namespace crowfly::gateway::sql {
namespace {

thread_local bool is_nonblocking = false;

ssize_t read_page(int file, void* room, size_t bytes, off_t offset) {
  if (!is_nonblocking) return pread(file, room, bytes, offset);
  const iovec whole{room, bytes};
  // SQLite would take a short read for the end of the file, and fill the page with zeroes.
  if (preadv2(file, &whole, 1, offset, RWF_NOWAIT) == static_cast<ssize_t>(bytes)) return static_cast<ssize_t>(bytes);
  errno = EAGAIN;
  return -1;
}

bool replace_reads() {
  sqlite3_vfs* files = sqlite3_vfs_find(nullptr);
  bool replaced = false;
  for (const char* name : {"pread", "pread64"}) {
    if (sizeof(off_t) < 8 || files->iVersion < 3 || files->xGetSystemCall(files, name) == nullptr) continue;
    replaced |= files->xSetSystemCall(files, name, reinterpret_cast<sqlite3_syscall_ptr>(read_page)) == SQLITE_OK;
  }
  return replaced;
}

}  // namespace

bool NonBlockingReads::prepare() {
  static const bool kPrepared = replace_reads();
  return kPrepared;
}

NonBlockingReads::NonBlockingReads() { is_nonblocking = true; }
NonBlockingReads::~NonBlockingReads() { is_nonblocking = false; }

}  // namespace crowfly::gateway::sql
