#pragma once

#include <unordered_map>

#include "sidecar/mount/reading/fetch.h"
#include "sidecar/mount/tree/listings.h"

namespace crowfly::sidecar::mount {

// A scan reads files of up to this size whole, as it opens them or before.
inline constexpr uint64_t kMaxScannedBytes = 512 << 10;

// Notices threads that open one listed file after another, and serves those opens from the listing. Any thread may
// call it.
class Scans {
 public:
  struct Found {
    Observation seen;
    std::shared_ptr<client::OpenObject> object;
    std::shared_ptr<Fetch> fetch;  // Null unless the file was read ahead.
    size_t offset = 0;             // In that block.
  };

  Scans(Listings& listings, BlockPool& pool) : listings_(listings), pool_(pool) {}

  bool is_scanning(pid_t thread);
  // Told of each open for reading in a folder that has been listed. Nothing if the open must ask the gateway.
  std::optional<Found> open(const std::string& key, Call& call);
  // An open has found that the listing is out of date.
  void end(pid_t thread);
  void drop_idle();

 private:
  struct Run {
    unsigned opens = 0;
    unsigned ascending = 0;  // The latest that followed the listing's order.
    Instant opened_at{};
    Instant began_at{};  // As a scan.
    std::string key;
    bool has_listed_in_vain = false;
  };
  struct Slot {
    std::shared_ptr<Page> page;
    std::shared_ptr<Fetch> fetch;
    size_t offset = 0;
    Instant wanted_at{};
  };

  Run note_open(const std::string& key, pid_t thread);
  std::optional<ListedFile> list_from(const Run& before, const std::string& key, Call& call);
  std::vector<std::shared_ptr<Fetch>> plan(const ListedFile& file, bool is_in_order);

  Listings& listings_;
  BlockPool& pool_;
  std::mutex mutex_;
  std::unordered_map<pid_t, Run> runs_;
  std::map<std::pair<const Page*, size_t>, Slot> slots_;
};

}  // namespace crowfly::sidecar::mount
