// Preloaded into a server, it drops each write between a device file's labels while another file exists with that name
// and ".loses".

#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <string>

namespace {

constexpr uintmax_t kLabelAreaBytes = 1 << 20;

bool is_lost(int descriptor, uintmax_t offset) {
  std::error_code ignored;
  const auto file = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  return std::filesystem::exists(file.string() + ".loses", ignored) && offset >= kLabelAreaBytes &&
         offset + kLabelAreaBytes < std::filesystem::file_size(file, ignored);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  if (is_lost(descriptor, offset)) return static_cast<ssize_t>(size);
  return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
}
