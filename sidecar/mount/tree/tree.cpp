#include "sidecar/mount/tree/tree.h"

#include <algorithm>

#include "platform/text.h"
#include "sidecar/mount/errors.h"
#include "sidecar/mount/names.h"
#include "sidecar/mount/open_file.h"

namespace crowfly::sidecar::mount {

// The keys that begin with a name are the file first, and the folder after a few such as "name.txt". So one short
// listing mostly tells of both.
Observation Tree::ask(const std::string& key, const Call& call) const {
  constexpr unsigned kKeysAsked = 8;
  const Instant asked_at = now();
  const ListResult listed = bucket_.s3().list_objects(
      {.bucket = bucket_.name, .prefix = key, .delimiter = "/", .max_keys = kKeysAsked, .stop = call.stop()});
  bool is_folder = std::ranges::count(listed.common_prefixes, key + '/') > 0;
  std::string_view last = listed.objects.empty() ? std::string_view() : listed.objects.back().key;
  if (!listed.common_prefixes.empty()) last = std::max<std::string_view>(last, listed.common_prefixes.back());
  if (!listed.next_continuation_token.empty() && may_be_folder_after(key, last) && key.size() < kMaxKeyBytes) {
    const ListRequest below{.bucket = bucket_.name, .prefix = key + '/', .max_keys = 1, .stop = call.stop()};
    is_folder = !bucket_.s3().list_objects(below).objects.empty();
  }
  if (is_folder) return {Observation::Kind::folder, asked_at};
  if (listed.objects.empty() || listed.objects.front().key != key) return {Observation::Kind::nothing, asked_at};
  const ListedObject& object = listed.objects.front();
  return {Observation::Kind::file, asked_at, {object.etag, object.size}, object.last_modified};
}

Entry Tree::look_up(const NodePtr& folder, const std::string& name, Call& call) {
  if (!platform::is_text(name)) throw Failure(ENOENT);
  const std::string key = inodes_.key(*folder, name);
  if (const NodePtr known = inodes_.find(*folder, name); known && inodes_.state(*known).is_dirty)
    return inodes_.refer(known);
  std::optional<Observation> seen;
  if (const auto listed = listings_.find(key)) seen = listed->confirm(now() - kNameTime, call);
  if (!seen) seen = ask(key, call);
  // A folder above it has been renamed meanwhile.
  if (inodes_.key(*folder, name) != key) return look_up(folder, name, call);
  std::optional<Entry> entry = inodes_.observe(folder, name, *seen);
  if (!entry) throw Failure(ENOENT);
  return *std::move(entry);
}

// The kernel has looked the name up, but its node may have become stale since.
NodePtr Tree::existing(const NodePtr& folder, const std::string& name, Call& call) {
  if (NodePtr node = inodes_.find(*folder, name)) return node;
  const Entry entry = look_up(folder, name, call);
  inodes_.forget(entry.node->id, 1);
  return entry.node;
}

Entry Tree::make_folder(const NodePtr& folder, const std::string& name, mode_t mode, Call& call) {
  const std::string key = inodes_.key(*folder, name) + '/';
  check_key(key);
  try {
    bucket_.s3().put_object(
        {.bucket = bucket_.name, .key = key, .conditions = {.if_none_match = "*"}, .stop = call.stop()},
        std::span<const std::byte>());
  } catch (const Error& error) {
    if (error.code() == "PreconditionFailed") throw Failure(EEXIST);
    throw;
  }
  return inodes_.create(folder, name, /*is_folder=*/true, mode);
}

// One that is kept would stay here after another client had removed it.
void Tree::keep_only_if_emptied(NodePtr folder, const Call& call) try {
  for (; inodes_.state(*folder).is_kept; folder = inodes_.place(*folder).first) {
    const Instant asked_at = now();
    const ListRequest below{.bucket = bucket_.name, .prefix = inodes_.key(*folder), .max_keys = 1, .stop = call.stop()};
    if (!bucket_.s3().list_objects(below).objects.empty()) return inodes_.note_filled(*folder, asked_at);
  }
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the removal has been made, and the folder is only kept.
}

void Tree::remove_file(const NodePtr& folder, const std::string& name, Call& call) {
  const NodePtr node = existing(folder, name, call);
  if (node->is_folder) throw Failure(EISDIR);
  OpenFile::Held held(inodes_.file(*node), call);
  held.keep_readable();
  const Inodes::Claim claim(inodes_, {node}, call);
  if (!held.is_new()) {
    const Changing changing(listings_, inodes_.key(*folder, name));
    bucket_.s3().delete_object({.bucket = bucket_.name, .key = changing.key(), .stop = call.stop()});
  }
  inodes_.remove(*node);
  keep_only_if_emptied(folder, call);
}

std::string Tree::require_empty(const Node& folder, const Call& call) const {
  if (!inodes_.local_children(folder).empty()) throw Failure(ENOTEMPTY);
  const std::string key = inodes_.key(folder);
  const ListResult listed =
      bucket_.s3().list_objects({.bucket = bucket_.name, .prefix = key, .max_keys = 2, .stop = call.stop()});
  // Objects that no listing shows count too, so that nothing is deleted unseen.
  for (const ListedObject& object : listed.objects) {
    if (object.key != key || object.size > 0) throw Failure(ENOTEMPTY);
  }
  return listed.objects.empty() ? "" : listed.objects.front().etag;
}

void Tree::remove_folder(const NodePtr& folder, const std::string& name, Call& call) {
  const NodePtr node = existing(folder, name, call);
  if (!node->is_folder) throw Failure(ENOTDIR);
  const Inodes::Claim claim(inodes_, {node}, call);
  if (const std::string marker = require_empty(*node, call); !marker.empty()) {
    bucket_.s3().delete_object(
        {.bucket = bucket_.name, .key = inodes_.key(*node), .conditions = {.if_match = marker}, .stop = call.stop()});
  }
  inodes_.remove(*node);
  keep_only_if_emptied(folder, call);
}

}  // namespace crowfly::sidecar::mount
