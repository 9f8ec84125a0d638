#pragma once

// Buckets as folders, through FUSE. docs/using/mount.md says how they behave.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace prometheus {
class Registry;
}

namespace crowfly::client {
struct Context;
}

namespace crowfly::sidecar::mount {

struct MountPoint {
  std::string bucket;
  std::string prefix;  // Empty, or it ends in a slash.
  std::filesystem::path folder;

  // "s3://BUCKET[/PREFIX]=FOLDER". Throws std::invalid_argument, whose text says what to give.
  static MountPoint parse(std::string_view text);
  std::string url() const { return "s3://" + bucket + "/" + prefix; }
};

struct Options {
  std::vector<MountPoint> points;
  bool read_only = false;
  bool allow_other = false;
  std::filesystem::path spool_folder = "/var/tmp";
  uint64_t spool_bytes = uint64_t{16} << 30;
  std::chrono::microseconds timeout = std::chrono::minutes(2);  // For a call that makes no progress.
  std::function<bool(uint64_t bytes)> take_from_cache;          // False if it can spare no more.
};

// All of a process's mounts, which share their threads and memory.
class Mounts {
 public:
  // Returns once all are mounted. Throws std::exception, with none of them mounted.
  Mounts(const Options& options, const std::shared_ptr<client::Context>& context, prometheus::Registry& registry);
  // Unmounts them even if they are in use, and gives up what has not been committed.
  ~Mounts();

 private:
  class Running;
  std::unique_ptr<Running> running_;
};

}  // namespace crowfly::sidecar::mount
