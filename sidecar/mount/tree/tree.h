#pragma once

#include "sidecar/mount/tree/listings.h"

namespace crowfly::sidecar::mount {

// A folder of more objects is not renamed.
inline constexpr size_t kMaxRenamedObjects = 10'000;

// Finds, makes, removes and renames names. Any thread may call it.
class Tree {
 public:
  Tree(const Bucket& bucket, Inodes& inodes, Listings& listings)
      : bucket_(bucket), inodes_(inodes), listings_(listings) {}

  // Throws Failure with ENOENT if there is no such name, which is never remembered.
  Entry look_up(const NodePtr& folder, const std::string& name, Call& call);
  Entry make_folder(const NodePtr& folder, const std::string& name, mode_t mode, Call& call);
  void remove_file(const NodePtr& folder, const std::string& name, Call& call);
  void remove_folder(const NodePtr& folder, const std::string& name, Call& call);
  void rename(const NodePtr& folder, const std::string& name, const NodePtr& new_folder, const std::string& new_name,
              bool may_replace, Call& call);

 private:
  struct Move {
    NodePtr source;
    NodePtr folder;
    std::string name;
    NodePtr replaced;  // Or null.
    bool may_replace = true;
  };

  Observation ask(const std::string& key, const Call& call) const;
  NodePtr existing(const NodePtr& folder, const std::string& name, Call& call);
  // Throws Failure unless the folder holds nothing but a marker, whose ETag it returns.
  std::string require_empty(const Node& folder, const Call& call) const;
  void rename_file(const Move& move, Call& call);
  void rename_folder(const Move& move, Call& call);
  std::vector<std::string> names_below(const std::string& key, Call& call) const;
  void record(const Move& move);
  void keep_only_if_emptied(NodePtr folder, const Call& call);

  const Bucket& bucket_;
  Inodes& inodes_;
  Listings& listings_;
};

// Outdates a key when a call that may have changed it ends.
class Changing {
 public:
  Changing(Listings& listings, std::string key) : listings_(listings), key_(std::move(key)) {}
  Changing(const Changing&) = delete;
  Changing& operator=(const Changing&) = delete;
  ~Changing() { listings_.outdate(key_); }

  const std::string& key() const { return key_; }

 private:
  Listings& listings_;
  const std::string key_;
};

}  // namespace crowfly::sidecar::mount
