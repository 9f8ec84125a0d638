#include "platform/locked_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace crowfly::platform {

void create_sparse_file(const std::filesystem::path& path, uint64_t bytes) {
  const std::string what = "cannot create " + path.string() + " with " + std::to_string(bytes) + " bytes";
  const std::filesystem::path parent = std::filesystem::absolute(path).parent_path();
  const Descriptor folder(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), what);
  std::string draft = path.string() + ".new-XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC), what);
  // Unlike a rename, a link never replaces a file, on any file system.
  const bool made = ftruncate(file.get(), static_cast<off_t>(bytes)) == 0 && fsync(file.get()) == 0 &&
                    link(draft.c_str(), path.c_str()) == 0;
  const int code = errno;
  unlink(draft.c_str());
  if (!made) throw_system_error(what, code);
  if (fsync(folder.get()) != 0) throw_system_error(what);
}

LockedFile::LockedFile(const std::filesystem::path& path) {
  const std::string what = "cannot lock " + path.string();
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (number < 0 && errno == ENOENT)
    throw std::runtime_error(path.string() + " does not exist; check the path, or make the file first");
  descriptor_ = Descriptor(number, what);
  if (flock(number, LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) throw_system_error(what);
  throw std::runtime_error(path.string() + " is in use by another process; stop that one, or choose another path");
}

}  // namespace crowfly::platform
