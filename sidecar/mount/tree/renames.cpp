#include <fmt/core.h>

#include "protocol/data/rename.h"
#include "sidecar/mount/errors.h"
#include "sidecar/mount/names.h"
#include "sidecar/mount/open_file.h"
#include "sidecar/mount/tree/tree.h"

namespace crowfly::sidecar::mount {

void Tree::rename(const NodePtr& folder, const std::string& name, const NodePtr& new_folder,
                  const std::string& new_name, bool may_replace, Call& call) {
  inodes_.key(*new_folder, new_name);  // Refuses a name that is no key, before anything is committed.
  Move move{existing(folder, name, call), new_folder, new_name, inodes_.find(*new_folder, new_name), may_replace};
  // The kernel has checked the kinds, so this one is left from an earlier use of the name.
  if (move.replaced && move.replaced->is_folder != move.source->is_folder) move.replaced = nullptr;
  if (move.source == move.replaced) return;
  try {
    move.source->is_folder ? rename_folder(move, call) : rename_file(move, call);
  } catch (const Error& error) {
    // Nothing has moved, and this makes mv(1) copy.
    if (error.code() == "TooManyParts" || error.code() == "NotImplemented") throw Failure(EXDEV, error.what());
    throw;
  }
  keep_only_if_emptied(folder, call);
}

void Tree::record(const Move& move) {
  if (move.replaced) inodes_.remove(*move.replaced);
  inodes_.move(move.source, move.folder, move.name);
}

void Tree::rename_file(const Move& move, Call& call) {
  // A program that renames a file before it closes it has mostly finished writing, and expects to replace the target.
  OpenFile::Held source(inodes_.file(*move.source), call);
  source.commit();
  OpenFile::Held replaced(move.replaced ? inodes_.file(*move.replaced) : nullptr, call);
  replaced.keep_readable();

  const Inodes::Claim claim(inodes_, {move.source, move.replaced}, call);
  const Changing from(listings_, inodes_.key(*move.source));
  const Changing to(listings_, inodes_.key(*move.folder, move.name));
  const Rename one{from.key(), to.key(), {}, {.if_none_match = move.may_replace ? "" : "*"}};
  std::string etag;
  try {
    etag = bucket_.s3().rename_objects({bucket_.name, {one}, call.stop()}).front().etag;
  } catch (const Error& error) {
    if (error.code() == "PreconditionFailed") throw Failure(EEXIST);
    throw;
  }
  record(move);
  if (etag != inodes_.state(*move.source).version.etag) inodes_.make_stale(*move.source);
}

// With those that are no paths.
std::vector<std::string> Tree::names_below(const std::string& key, Call& call) const {
  std::vector<std::string> names;
  ListRequest request{.bucket = bucket_.name, .prefix = key, .stop = call.stop()};
  do {
    ListResult listed = bucket_.s3().list_objects(request);
    call.note_progress();
    for (const ListedObject& object : listed.objects) names.push_back(object.key.substr(key.size()));
    if (names.size() > kMaxRenamedObjects) {
      throw Failure(EXDEV, fmt::format("{}: a folder of more than {} objects is not renamed; mv copies it instead",
                                       bucket_.url(key), kMaxRenamedObjects));
    }
    request.continuation_token = std::move(listed.next_continuation_token);
  } while (!request.continuation_token.empty());
  return names;
}

void Tree::rename_folder(const Move& move, Call& call) {
  const Inodes::Claim claim(inodes_, {move.source, move.replaced}, call);
  const std::string marker = move.replaced ? require_empty(*move.replaced, call) : "";
  const Changing from(listings_, inodes_.key(*move.source));
  const Changing to(listings_, inodes_.key(*move.folder, move.name) + '/');
  const std::vector<std::string> names = names_below(from.key(), call);
  for (const std::string& name : names) check_key(to.key() + name);

  for (size_t moved = 0; moved < names.size();) {
    RenameRequest request{.bucket = bucket_.name, .stop = call.stop()};
    for (size_t index = moved; index < std::min(names.size(), moved + protocol::kMaxRenames); ++index) {
      const bool replaces_marker = names[index].empty() && !marker.empty();
      request.renames.push_back({from.key() + names[index],
                                 to.key() + names[index],
                                 {},
                                 replaces_marker ? Conditions{.if_match = marker} : Conditions{.if_none_match = "*"}});
    }
    try {
      bucket_.s3().rename_objects(request);
    } catch (const Error& error) {
      if (moved == 0 && error.code() == "PreconditionFailed") throw Failure(move.may_replace ? ENOTEMPTY : EEXIST);
      if (moved == 0) throw;
      throw Failure(EIO, fmt::format("{} of the {} objects in {} were moved to {}, and the others remain: {}", moved,
                                     names.size(), bucket_.url(from.key()), to.key(), error.what()));
    }
    moved += request.renames.size();
    call.note_progress();
  }
  record(move);
}

}  // namespace crowfly::sidecar::mount
