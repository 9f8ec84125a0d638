// Reading, writing and syncing files. SQLite uses the names that end in 64.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/simulation/os/disks.h"
#include "test/simulation/os/libc.h"

using namespace crowfly::simulation;

extern "C" {

ssize_t pread(int file, void* room, size_t size, off_t offset) {
  return before_read(file, offset) ? REAL(pread)(file, room, size, offset) : fail_with(EIO);
}

// Only ever called with RWF_NOWAIT. The real cache would differ from run to run.
ssize_t preadv2(int file, const iovec* pieces, int count, off_t offset, int) {
  return is_cached(file) ? preadv(file, pieces, count, offset) : fail_with(EAGAIN);
}

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  return before_write(file, offset, size) ? REAL(pwrite)(file, bytes, size, offset) : fail_with(EIO);
}

ssize_t pread64(int file, void* room, size_t size, off_t offset) { return pread(file, room, size, offset); }
ssize_t pwrite64(int file, const void* bytes, size_t size, off_t offset) { return pwrite(file, bytes, size, offset); }

int fallocate(int file, int mode, off_t offset, off_t size) {
  if ((mode & FALLOC_FL_PUNCH_HOLE) == 0) return 0;  // The disk never fills.
  return before_write(file, offset, size) ? REAL(fallocate)(file, mode, offset, size) : fail_with(EIO);
}

int flock(int, int) noexcept { return 0; }  // A dead process would go on holding it.

int fdatasync(int file) { return sync_file(file) ? 0 : fail_with(EIO); }
int fsync(int file) { return fdatasync(file); }

}  // extern "C"
