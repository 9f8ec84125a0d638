#pragma once

#include "sidecar/mount/file_system.h"

namespace crowfly::sidecar::mount {

// The folder's real path. It unmounts what a killed sidecar left there. Throws std::runtime_error if it is not usable.
std::filesystem::path prepare_folder(const std::filesystem::path& folder);

// A killed process ends only when all its threads have, and a mount only when its descriptor is closed. So a thread
// that may wait for a mount of its own process must call this first. It keeps only the standard streams.
void give_up_descriptors();

// One connection to the kernel, mounted for as long as this lives.
class Session {
 public:
  // Throws std::runtime_error.
  Session(const MountPoint& point, const Options& options, FileSystem& files);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();  // Requires that no thread is in its other calls.

  const std::filesystem::path& folder() const { return folder_; }
  int descriptor() const;  // It does not block.
  void process(std::span<std::byte> request);

  // These two need threads that serve it.
  void widen_read_ahead() const;
  // Makes the kernel forget it, unless it is in use. Requires give_up_descriptors().
  void drop_folder(const Inodes::Folder& folder) const;

 private:
  const std::filesystem::path folder_;
  FileSystem& files_;
  fuse_session* session_ = nullptr;
};

}  // namespace crowfly::sidecar::mount
