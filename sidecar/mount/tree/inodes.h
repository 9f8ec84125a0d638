#pragma once

// The files and folders that the kernel knows of.
//
// 1. A file's node is one version, or what is being written over that. Another version gets another node, so pages
//    never mix, and a node's attributes change only through the kernel. But an open event file grows with its object.
// 2. A name has at most one linked node.
// 3. What the gateway said never replaces what was learned later, nor a node with changes that are not committed.
// 4. A node lives while it has references: the kernel's lookups, and one for each handle. A closed file's may go
// sooner.

#include <sys/stat.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "crowfly/requests.h"
#include "sidecar/mount/call.h"

namespace crowfly::sidecar::mount {

class OpenFile;

inline constexpr uint64_t kRootId = 1;
// How long the gateway's word on a name is good for, except to open it.
inline constexpr Instant kNameTime = 1s;

struct Version {
  std::string etag;  // Empty if there is no object.
  uint64_t size = 0;

  bool operator==(const Version&) const = default;
};

// What a name meant when the gateway was asked.
struct Observation {
  enum class Kind { nothing, file, folder };

  Kind kind = Kind::nothing;
  Instant asked_at{};
  Version version{};
  Time modified{};
};

enum class Link : uint8_t {
  linked,
  stale,    // Its name has come to mean another version, or nothing.
  removed,  // Through this mount.
};

struct NodeState {
  Version version;
  uint64_t size = 0;  // With what is not committed.
  timespec modified{};
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
  Link link = Link::linked;
  bool is_dirty = false;
  bool is_kept = false;     // A folder that stays when it holds no object.
  bool was_listed = false;  // A folder.
  uint32_t readers = 0;
  uint32_t writers = 0;
  Instant checked_at{};
  Instant changed_at{};  // When a folder last gained or lost a name through this mount.
  Instant kept_at{};     // When it, or a folder below it, last lost one.
};

class Node {
 public:
  Node(uint64_t node_id, bool folder) : id(node_id), is_folder(folder) {}

  const uint64_t id;
  const bool is_folder;

 private:
  friend class Inodes;

  std::shared_ptr<Node> parent_;
  std::string name_;
  uint64_t number_ = 0;            // st_ino.
  bool has_taken_number_ = false;  // It is counted in taken_away_.
  uint64_t references_ = 0;
  Instant referred_at_{};
  NodeState state_;
  std::shared_ptr<OpenFile> file_;
};

using NodePtr = std::shared_ptr<Node>;

// A node with a reference, which is the kernel's once it has been told.
struct Entry {
  NodePtr node;
  struct stat attributes{};
  Instant good_for{};
  bool is_followed = false;  // It may grow without the kernel.
};

timespec time_of_day();

// Any thread may call it. Only a Claim waits.
class Inodes {
 public:
  // Keeps others from changing the node's object or key, or those of any node above or below it.
  class Claim {
   public:
    Claim(Inodes& inodes, std::vector<NodePtr> nodes, const Call& call);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    Inodes& inodes_;
    std::vector<NodePtr> nodes_;
  };

  struct Folder {
    uint64_t id = 0;
    std::string path;  // From the mount's root.
  };
  struct Child {
    std::string name;
    bool is_folder = false;
  };
  using MakeFile = std::function<std::shared_ptr<OpenFile>(const NodePtr&)>;
  struct Opened {
    NodePtr node;
    std::shared_ptr<OpenFile> file;
  };

  Inodes(std::string prefix, uint64_t max_bytes);
  ~Inodes();

  NodePtr get(uint64_t id) const;
  NodePtr find(const Node& folder, std::string_view name) const;  // Linked, or null.
  std::pair<NodePtr, std::string> place(const Node& node) const;  // Its folder and name.
  std::string key(const Node& node) const;                        // A folder's ends in a slash.
  // Throws Failure if the folder has been removed, or no object can have the key.
  std::string key(const Node& folder, std::string_view name) const;
  NodeState state(const Node& node) const;
  struct stat attributes(const Node& node) const;
  uint64_t number(const Node& folder, std::string_view name) const;
  size_t count() const;

  Entry refer(const NodePtr& node, Instant good_for = {});
  void forget(uint64_t id, uint64_t references);

  // Nothing if the name means nothing, by this or by what is known better.
  std::optional<Entry> observe(const NodePtr& folder, std::string_view name, const Observation& seen);
  // The same for a listing, which may be old. Nothing if it may be outdated, or the table is full.
  std::optional<Entry> observe_listed(const NodePtr& folder, std::string_view name, const Observation& seen);
  // A node of exactly that version, even if the name has moved on.
  Entry observe_version(const NodePtr& folder, std::string_view name, const Observation& seen);
  // What a listing of the bucket may lack: files that are not committed, their folders, and folders that are kept.
  std::vector<Child> local_children(const Node& folder) const;

  Entry create(const NodePtr& folder, std::string_view name, bool is_folder, mode_t mode);
  void update(Node& node, const std::function<void(NodeState&)>& change);
  void record_commit(Node& node, Version version);
  // It had an object when the gateway was asked, so neither it nor those above it need be kept.
  void note_filled(Node& folder, Instant asked_at);
  void note_entered(const Node& folder);  // It may now be a process's working folder.
  void make_stale(Node& node);
  void remove(Node& node);
  void move(const NodePtr& node, const NodePtr& folder, std::string_view name);

  // A writer is given the name's linked node, or a new one if that has only readers and the writer does not just
  // append. `flags` are open(2)'s.
  Opened open(NodePtr node, bool is_writer, int flags, const MakeFile& make);
  void close(Node& node, bool is_writer);
  std::shared_ptr<OpenFile> file(const Node& node) const;  // Null unless it is open.
  std::vector<std::shared_ptr<OpenFile>> written_files() const;

  // Drops the oldest nodes if the table is full. Returns folders that the kernel should be told to drop.
  std::vector<Folder> trim();

 private:
  using Key = std::pair<uint64_t, std::string_view>;

  Node* linked(const Node& folder, std::string_view name) const;
  std::string key_of(const Node& node) const;
  uint64_t number_for(const Node& folder, std::string_view name) const;
  void count_bytes(const Node& node, int sign);
  Entry entry_for(const NodePtr& node, Instant good_for);
  NodePtr add(const NodePtr& folder, std::string_view name, bool is_folder);
  NodePtr add(const NodePtr& folder, std::string_view name, const Observation& seen);
  NodePtr apply(const NodePtr& folder, std::string_view name, const Observation& seen);
  void link(Node& node);
  void unlink(Node& node, Link link);
  void take_number(Node& node);
  void leave_folder(Node& node);
  void enter_folder(Node& file);
  void release(Node& node, uint64_t references);
  bool holds_dirty_file(const Node& folder) const;
  static bool is_within(const Node& folder, const Node& node);

  const std::string prefix_;
  const uint64_t max_bytes_;
  const timespec mounted_at_ = time_of_day();
  mutable std::mutex mutex_;
  std::map<uint64_t, NodePtr> nodes_;  // The oldest first.
  std::map<Key, Node*> names_;
  std::set<Node*> written_;                  // Those with writers.
  std::set<Key> kept_;                       // Of names_, those that are kept.
  std::map<uint64_t, uint64_t> taken_away_;  // Numbers that have left their names, and how many nodes have each.
  std::vector<const Node*> claimed_;
  std::vector<uint64_t> entered_;  // The latest last.
  uint64_t next_id_ = kRootId;
  uint64_t bytes_ = 0;
  uint64_t folder_bytes_ = 0;  // Of those.
  uint64_t trimmed_to_ = kRootId;
  bool is_trimming_ = false;
};

}  // namespace crowfly::sidecar::mount
