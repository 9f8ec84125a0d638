#include "sidecar/mount/handles.h"

#include <fcntl.h>

#include <algorithm>

namespace crowfly::sidecar::mount {
namespace {

constexpr Instant kRetryTime = 5s;
constexpr Instant kUnseenRetryTime = 250ms;

bool writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0; }

}  // namespace

// Callers that the sidecar cannot see all have the same id, so one may get what was opened for another.
bool Handles::Retry::is_for(pid_t caller) const {
  return thread == caller && (caller != 0 || now() - made_at < kUnseenRetryTime);
}

Handle& Handles::attach(const NodePtr& node, int flags, Call& call) {
  const auto make = [this](const NodePtr& opened) {
    return std::make_shared<OpenFile>(bucket_, inodes_, listings_, budgets_, opened);
  };
  constexpr uint64_t kHandleBytes = 2048;  // With its file, its node and a draft.
  Quota::Share memory = budgets_.take_for_open(kHandleBytes);
  Inodes::Opened opened = inodes_.open(node, writes(flags), flags, make);
  try {
    if (writes(flags)) {
      opened.file->add_writer(flags, call);
    } else if (!inodes_.state(*opened.node).is_dirty) {
      const OpenFile::Held any_preload_has_ended(opened.file, call);
    }
  } catch (...) {
    inodes_.close(*opened.node, writes(flags));
    throw;
  }
  const std::lock_guard lock(mutex_);
  Handle& handle = handles_.emplace_back(std::move(memory));
  handle.node = std::move(opened.node);
  handle.file = std::move(opened.file);
  handle.is_writer = writes(flags);
  handle.entry = std::prev(handles_.end());
  return handle;
}

void Handles::release(Handle& handle, Call& call) {
  try {
    if (handle.is_writer) handle.file->remove_writer(handle.was_killed, call);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the file has logged it.
  }
  inodes_.close(*handle.node, handle.is_writer);
  std::list<Handle> ended_unlocked;
  const std::lock_guard lock(mutex_);
  ended_unlocked.splice(ended_unlocked.end(), handles_, handle.entry);
}

void Handles::abandon(const Retry& retry, Call& call) {
  if (retry.handle == nullptr) return;
  retry.handle->was_killed = true;
  release(*retry.handle, call);
}

void Handles::load(const Handle& handle, const Scans::Found& found, const Preload& preload, Call& call) const {
  const NodeState state = inodes_.state(*handle.node);
  if (state.size == 0 || state.size > kMaxScannedBytes || state.writers > 0 || state.readers > 1) return;
  if (state.version != found.seen.version) return;
  const std::byte* block = found.fetch ? found.fetch->wait(call) : nullptr;
  const ReadRange whole{0, Call::buffer().first(state.size)};
  if (block == nullptr) found.object->read({&whole, 1}, call.stop())->finish();
  found.object->require_access(call.stop());
  // The kernel would wait for a page that another handle is reading, and for ever if this process were killed then.
  const OpenFile::Held no_other_open_returns(handle.file, call);
  const NodeState latest = inodes_.state(*handle.node);
  if (latest.readers + latest.writers > 1 || latest.version != state.version) return;
  preload(handle.node->id, {block != nullptr ? block + found.offset : whole.buffer.data(), state.size});
}

Handle* Handles::open_current(const NodePtr& node, int flags, const Preload& preload, Call& call) {
  const auto [folder, name] = inodes_.place(*node);
  if ((flags & O_TRUNC) != 0) return &attach(node, flags, call);
  if (const NodePtr linked = inodes_.find(*folder, name); linked && inodes_.state(*linked).is_dirty)
    return &attach(linked, flags, call);

  const std::string key = inodes_.key(*node);
  const bool may_scan = !writes(flags) && (flags & O_DIRECT) == 0 && inodes_.state(*folder).was_listed;
  std::optional<Scans::Found> found = may_scan ? scans_.open(key, call) : std::nullopt;
  const bool is_scanned = found.has_value();
  if (!found) {
    found.emplace().seen.asked_at = now();
    try {
      found->object = std::make_shared<client::OpenObject>(
          bucket_.context, ObjectRequest{.bucket = bucket_.name, .key = key, .stop = call.stop()});
      const ObjectInfo& info = found->object->info();
      found->seen = {Observation::Kind::file, found->seen.asked_at, {info.etag, info.size}, info.last_modified};
    } catch (const Error& error) {
      if (error.code() != "NoSuchKey") throw;
    }
    if (found->seen.version != inodes_.state(*node).version) {
      listings_.outdate(key);
      scans_.end(call.thread());
    }
  }
  // A writer must follow what this mount has committed while the gateway was being asked.
  const std::optional<Entry> entry = found->object && !writes(flags)
                                         ? inodes_.observe_version(folder, name, found->seen)
                                         : inodes_.observe(folder, name, found->seen);
  if (!entry) return nullptr;
  Handle* handle = nullptr;
  try {
    if (!entry->node->is_folder) handle = &attach(entry->node, flags, call);
    if (handle != nullptr && found->object) handle->file->adopt(found->object, call);
    if (handle != nullptr) handle->is_scanned = is_scanned;
    if (is_scanned && handle != nullptr && handle->node == node) load(*handle, *found, preload, call);
  } catch (...) {
    abandon({.handle = handle}, call);
    inodes_.forget(entry->node->id, 1);
    throw;
  }
  inodes_.forget(entry->node->id, 1);
  return handle;
}

Handle& Handles::open(const NodePtr& node, int flags, const Preload& preload, Call& call) {
  std::optional<Retry> retry;
  std::unique_lock lock(mutex_);
  const auto own = std::ranges::find_if(retries_, [&](const Retry& one) {
    const bool is_about_node = one.refused == node || (one.handle != nullptr && one.handle->node == node);
    return one.is_for(call.thread()) && (one.thread != 0 || (is_about_node && one.flags == flags));
  });
  if (own != retries_.end()) {
    retry = std::move(*own);
    retries_.erase(own);
  }
  lock.unlock();
  if (retry && retry->handle != nullptr && retry->handle->node == node && retry->flags == flags) return *retry->handle;
  if (retry) abandon(*retry, call);
  // The same node again, as through /proc/self/fd, where there is no name to look up. For an unseen caller it may as
  // well be another process's first try, which must not get the old version.
  if (retry && retry->refused == node && inodes_.file(*node) &&
      ((!writes(flags) && call.thread() != 0) || inodes_.state(*node).link == Link::removed)) {
    return attach(node, flags, call);
  }

  Handle* handle = open_current(node, flags, preload, call);
  if (handle != nullptr && handle->node == node) return *handle;
  lock.lock();
  retries_.push_back({call.thread(), flags, node, handle});
  throw Failure(ESTALE);
}

std::optional<Entry> Handles::look_up_again(const Node& folder, const std::string& name, pid_t thread) {
  const std::lock_guard lock(mutex_);
  for (const Retry& retry : retries_) {
    if (!retry.is_for(thread) || retry.handle == nullptr) continue;
    const auto place = inodes_.place(*retry.handle->node);
    if (place.first.get() == &folder && place.second == name) return inodes_.refer(retry.handle->node);
  }
  return std::nullopt;
}

std::pair<Entry, Handle*> Handles::create(const NodePtr& folder, const std::string& name, mode_t mode, int flags,
                                          Call& call) {
  inodes_.key(*folder, name);  // Refuses a name that is no key.
  std::unique_lock lock(mutex_);
  std::erase_if(retries_, [&](const Retry& retry) { return retry.thread == call.thread() && retry.handle == nullptr; });
  lock.unlock();
  Entry entry = inodes_.create(folder, name, /*is_folder=*/false, mode);
  Handle& handle = attach(entry.node, flags | O_CREAT, call);
  return {std::move(entry), &handle};
}

void Handles::drop_idle(Call& call) {
  std::list<Retry> unclaimed;
  std::set<std::shared_ptr<OpenFile>> files;
  std::unique_lock lock(mutex_);
  while (!retries_.empty() && now() - retries_.front().made_at > kRetryTime)
    unclaimed.splice(unclaimed.end(), retries_, retries_.begin());
  for (const Handle& handle : handles_) files.insert(handle.file);
  lock.unlock();
  for (const Retry& retry : unclaimed) abandon(retry, call);
  for (const auto& file : files) file->drop_idle_blocks();
}

}  // namespace crowfly::sidecar::mount
