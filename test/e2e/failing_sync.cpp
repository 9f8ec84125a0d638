// Preloaded into a server, it fails each sync of a file while another exists with that name and ".fails".

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>

namespace {

int sync_unless_marked(long call, int descriptor) {
  std::error_code ignored;
  const auto file = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  if (!std::filesystem::exists(file.string() + ".fails", ignored)) return static_cast<int>(syscall(call, descriptor));
  errno = EIO;
  return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" int fsync(int descriptor) { return sync_unless_marked(SYS_fsync, descriptor); }
extern "C" int fdatasync(int descriptor) { return sync_unless_marked(SYS_fdatasync, descriptor); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
