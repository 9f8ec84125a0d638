#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sdk/client/transfer/open_batch.h"
#include "sidecar/mount/bucket.h"
#include "sidecar/mount/tree/inodes.h"

namespace crowfly::sidecar::mount {

// Up to 1,000 of a folder's files, in order, with their layouts.
struct Page {
  enum class Use : uint8_t { unopened, opened, outdated };

  Page(std::shared_ptr<client::OpenBatch> listed, Instant time)
      : batch(std::move(listed)), asked_at(time), uses(size()) {}

  size_t size() const { return batch->contents().objects.size(); }
  protocol::BatchEntry operator[](size_t index) const { return batch->contents().objects[index]; }

  const std::shared_ptr<client::OpenBatch> batch;
  const Instant asked_at;
  std::vector<std::atomic<Use>> uses;
};

struct ListedFile {
  std::shared_ptr<Page> page;
  size_t index = 0;

  std::atomic<Page::Use>& use() const { return page->uses[index]; }
  Observation observation(Instant asked_at) const;
  // If the gateway has said, at `since` or later, that the file is still as it was listed. It may make a request.
  std::optional<Observation> confirm(Instant since, const Call& call) const;
};

// Lists folders, and keeps the latest pages so that their files need no requests of their own. Any thread may call it.
class Listings {
 public:
  struct Fetched {
    std::shared_ptr<Page> page;
    std::vector<std::string> folders;  // Their keys.
    std::string token;                 // Empty on the last page.
  };

  Listings(const Bucket& bucket, uint64_t max_bytes) : bucket_(bucket), max_bytes_(max_bytes) {}

  Fetched fetch(const std::string& folder_key, const std::string& start_after, const std::string& token,
                const Call& call);
  std::optional<ListedFile> find(const std::string& key);  // Never one that is outdated.
  // A file, or all that is in a folder, has changed or may have. Call it after the change.
  void outdate(const std::string& key);
  void drop_old();

 private:
  using Place = std::pair<std::string, std::string>;  // A folder's key, and the last file's.
  struct Kept {
    std::shared_ptr<Page> page;
    uint64_t bytes = 0;
    std::list<Place>::iterator turn;
  };
  using Pages = std::map<Place, Kept>;

  void keep(const std::string& folder_key, const std::shared_ptr<Page>& page);
  Pages::iterator drop(Pages::iterator kept);
  std::optional<ListedFile> locate(const std::string& key);
  void outdate_kept(const std::string& key);

  const Bucket& bucket_;
  const uint64_t max_bytes_;
  std::mutex mutex_;
  Pages pages_;
  std::list<Place> turns_;                       // The least recently used first.
  std::list<std::vector<std::string>> changes_;  // For each fetch in flight, the keys that have changed meanwhile.
  uint64_t bytes_ = 0;
};

}  // namespace crowfly::sidecar::mount
