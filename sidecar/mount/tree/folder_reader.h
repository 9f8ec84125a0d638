#pragma once

#include <deque>
#include <set>

#include "sidecar/mount/budgets.h"
#include "sidecar/mount/tree/listings.h"

namespace crowfly::sidecar::mount {

// An open folder. It holds about a page at a time, whatever the folder's size. The kernel makes one call at a time.
class FolderReader {
 public:
  struct Item {
    std::string name;
    bool is_folder = false;
    std::optional<Observation> seen{};  // Unless it is only known locally.
  };

  FolderReader(const Bucket& bucket, Inodes& inodes, Listings& listings, Budgets& budgets, NodePtr folder)
      : bucket_(bucket), inodes_(inodes), listings_(listings), budgets_(budgets), folder_(std::move(folder)) {
    count_memory();
  }

  const NodePtr& folder() const { return folder_; }
  // Begins a reply. Going back to the start, or further than the last reply, lists the folder again.
  void seek(uint64_t position, Call& call);
  // The item at `position`, which is no less than that of seek(). Null at the end, or if it would need a request and
  // `may_wait` is false.
  const Item* at(uint64_t position, bool may_wait, Call& call);

 private:
  void restart();
  void fetch(Call& call);
  void add(Item item);
  void count_memory();

  const Bucket& bucket_;
  Inodes& inodes_;
  Listings& listings_;
  Budgets& budgets_;
  const NodePtr folder_;
  std::optional<Quota::Share> memory_;
  std::string key_;
  std::set<std::string> local_names_;
  std::deque<Item> items_;
  uint64_t first_position_ = 0;
  std::vector<Item> undecided_;  // Files that a folder on the next page may hide.
  std::string token_;
  bool has_started_ = false;
  bool has_ended_ = false;
  bool has_warned_ = false;
};

}  // namespace crowfly::sidecar::mount
