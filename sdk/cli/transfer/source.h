#pragma once

#include <sys/stat.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "layout/checksum.h"
#include "sdk/cli/commands.h"

namespace crowfly::cli {

// What both ends of a transfer work with.
struct Run {
  const TransferOptions& options;
  Console& console;
  std::stop_token stop;
};

// A file or an object, as it was when it was listed.
struct Original {
  std::string name;  // From the top of its folder.
  uint64_t size = 0;
  int64_t modified_ns = 0;
  std::string etag{};  // Empty for a file.

  bool is_folder_marker() const { return size == 0 && (name.empty() || name.ends_with('/')); }
};

struct Description {
  Attributes attributes;
  Tags tags;
  bool is_encrypted = false;
  Time last_modified{};
  std::string version_id{};
  std::string storage_class{};  // Empty for the standard one.
  bool is_locked = false;
};

// Whether they agree in all that S3 keeps as it is given. A server makes up a missing content type.
bool is_alike(const Attributes& original, const Attributes& copy);

// What was read of an original.
struct Reading {
  layout::Checksum checksum;  // Unless the command verifies nothing.
  GetResult object{};         // If it is one.
  bool was_read_twice = false;
};

inline layout::Hasher new_hasher() { return layout::Hasher(layout::Algorithm::crc64nvme); }

// What a transfer copies from. Any thread may call it. Calls throw Error if an original has changed since.
class TransferSource {
 public:
  virtual ~TransferSource() = default;

  virtual std::string url_of(const std::string& name) const = 0;
  // The same from any working directory, and whichever folder above it is synced.
  virtual std::string identity_of(const std::string& name) const = 0;

  // What the filters admit. It throws, or tells the console, if it may have missed anything.
  virtual void list(const std::function<void(Original)>& visit) = 0;
  // What a move must take before it lists the rest, in rounds, since each round leads to originals of later ones.
  virtual std::vector<std::vector<Original>> list_links() { return {}; }
  virtual Original look_up(const std::string& name) = 0;
  virtual bool has(const std::string& name) = 0;

  virtual Description describe(const Original& original) = 0;
  // The bytes count only if it returns.
  virtual Reading read(const Original& original, const Sink& sink) = 0;
  // For one that can be read at an upload's own pace, which is faster. Otherwise null.
  virtual Source open(const Original& /*original*/) { return nullptr; }

  // Unless it is no longer what was described and read.
  virtual void remove(const Original& original, const Description& description, const Reading& reading) = 0;
};

inline Error changed_meanwhile(const std::string& url, ErrorKind kind, const std::string& code = {}) {
  return {kind, url + ": it changed meanwhile, and was not copied; run the command again", code};
}

inline Error changed_since_copied(const std::string& url) {
  return {ErrorKind::service, url + ": it changed after it was copied, and was kept; run the command again",
          "SourceChanged"};
}

inline int64_t modified_ns(const struct stat& status) {
  // Unsigned, so that a date centuries away wraps rather than overflows.
  return static_cast<int64_t>(static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec);
}

std::unique_ptr<TransferSource> folder_source(const Run& run);
// `server` tells it from other servers in identities. It is empty for the destination's.
std::unique_ptr<TransferSource> bucket_source(const Run& run, std::shared_ptr<client::Context> context,
                                              const std::string& server);

}  // namespace crowfly::cli
