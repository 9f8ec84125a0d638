#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "sdk/cli/commands.h"

namespace crowfly::cli {

// A file or an object, as it was when it was listed.
struct Original {
  std::string name;  // From the top of the source.
  uint64_t size = 0;
  int64_t modified_ns = 0;
  std::string etag{};  // Empty for a file.
};

struct Description {
  Attributes attributes;
  Tags tags;
  bool is_encrypted = false;
};

// What `crowfly sync` copies from. Any thread may call it. Calls throw Error if an original has changed since.
class SyncSource {
 public:
  virtual ~SyncSource() = default;

  virtual std::string url_of(const Original& original) const = 0;
  // The same from any working directory, and whichever folder above it is synced.
  virtual std::string identity_of(const Original& original) const = 0;
  virtual void list(const std::function<void(Original)>& visit) = 0;
  virtual Description describe(const Original& original) = 0;
  // The bytes count only if it returns. True if they matched a digest that the source keeps.
  virtual bool read(const Original& original, const Sink& sink) = 0;
};

std::unique_ptr<SyncSource> folder_source(const std::string& folder, Console& console, std::stop_token stop);
// `own` is the destination's configuration.
std::unique_ptr<SyncSource> bucket_source(const Config& own, const SyncOptions& options, std::stop_token stop);

}  // namespace crowfly::cli
