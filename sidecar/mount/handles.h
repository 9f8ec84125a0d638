#pragma once

#include <list>

#include "sidecar/mount/open_file.h"
#include "sidecar/mount/reading/scans.h"

namespace crowfly::sidecar::mount {

// One open(2).
struct Handle {
  explicit Handle(Quota::Share share) : memory(std::move(share)) {}

  const Quota::Share memory;
  NodePtr node;
  std::shared_ptr<OpenFile> file;
  bool is_writer = false;
  bool is_scanned = false;
  bool skips_flush = false;
  std::atomic<bool> was_killed = false;  // The last process that closed it.
  std::list<Handle>::iterator entry;
};

// Opens files, each as the gateway has it at that moment. Any thread may call it.
//
// The kernel names the node to open. If the open needs another, it is answered with ESTALE, after which the kernel
// looks the name up and opens it again, but only once. So the right node is opened at once, and kept for that thread.
class Handles {
 public:
  // Given the whole of a small file that a scan opens, before the kernel can ask for it.
  using Preload = std::function<void(uint64_t node, std::span<const std::byte> bytes)>;

  Handles(const Bucket& bucket, Inodes& inodes, Listings& listings, Scans& scans, Budgets& budgets)
      : bucket_(bucket), inodes_(inodes), listings_(listings), scans_(scans), budgets_(budgets) {}

  Handle& open(const NodePtr& node, int flags, const Preload& preload, Call& call);
  std::pair<Entry, Handle*> create(const NodePtr& folder, const std::string& name, mode_t mode, int flags, Call& call);
  // Logs any error, since the kernel has nobody to tell.
  void release(Handle& handle, Call& call);
  // The node for a thread whose open was answered with ESTALE.
  std::optional<Entry> look_up_again(const Node& folder, const std::string& name, pid_t thread);

  void drop_idle(Call& call);

 private:
  struct Retry {
    pid_t thread = 0;
    int flags = 0;
    NodePtr refused;
    Handle* handle = nullptr;  // Null if there is no such file.
    Instant made_at = now();

    bool is_for(pid_t caller) const;
  };

  Handle& attach(const NodePtr& node, int flags, Call& call);
  Handle* open_current(const NodePtr& node, int flags, const Preload& preload, Call& call);
  void load(const Handle& handle, const Scans::Found& found, const Preload& preload, Call& call) const;
  void abandon(const Retry& retry, Call& call);

  const Bucket& bucket_;
  Inodes& inodes_;
  Listings& listings_;
  Scans& scans_;
  Budgets& budgets_;
  std::mutex mutex_;
  std::list<Handle> handles_;
  std::list<Retry> retries_;
};

}  // namespace crowfly::sidecar::mount
