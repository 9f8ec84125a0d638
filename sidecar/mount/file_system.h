#pragma once

#include <list>

#include "sidecar/mount/handles.h"
#include "sidecar/mount/kernel/locks.h"
#include "sidecar/mount/mount.h"
#include "sidecar/mount/tree/folder_reader.h"
#include "sidecar/mount/tree/tree.h"

struct fuse_session;

namespace prometheus {
class Counter;
}

namespace crowfly::sidecar::mount {

struct Counters {
  prometheus::Counter& read_bytes;
  prometheus::Counter& written_bytes;
  prometheus::Counter& errors;
};

// The parts of one mount, each after those that it uses. It has one of `mounts` equal shares of the tables' memory.
struct FileSystem {
  FileSystem(const MountPoint& point, const std::shared_ptr<client::Context>& context, size_t mounts, Budgets& shared,
             Watchdog& calls, const Counters& counted)
      : watchdog(calls),
        counters(counted),
        budgets(shared),
        bucket{context, point.bucket},
        inodes(point.prefix, kInodeBytes / mounts),
        listings(bucket, kListingBytes / mounts),
        tree(bucket, inodes, listings),
        scans(listings, budgets.read_blocks),
        handles(bucket, inodes, listings, scans, budgets) {}

  Watchdog& watchdog;
  const Counters counters;
  Budgets& budgets;
  const Bucket bucket;
  Inodes inodes;
  Listings listings;
  Tree tree;
  Scans scans;
  Handles handles;
  Locks locks;
  std::mutex folders_mutex;
  std::map<const FolderReader*, std::unique_ptr<FolderReader>> open_folders;
  fuse_session* session = nullptr;
  // That thread's lookups are answered from the table, and do not find that node.
  std::atomic<pid_t> dropping_thread = -1;
  std::atomic<uint64_t> dropped_folder = 0;
};

}  // namespace crowfly::sidecar::mount
