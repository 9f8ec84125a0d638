#pragma once

#include "sidecar/mount/file_system.h"

namespace crowfly::sidecar::mount {

// The folder's real path. It unmounts what a killed sidecar left there. Throws std::runtime_error if it is not usable.
std::filesystem::path prepare_folder(const std::filesystem::path& folder);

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
  void drop_name(const Inodes::Name& name);

 private:
  const std::filesystem::path folder_;
  fuse_session* session_ = nullptr;
};

}  // namespace crowfly::sidecar::mount
