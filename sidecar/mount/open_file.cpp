#include "sidecar/mount/open_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "sidecar/mount/names.h"
#include "sidecar/mount/processes.h"
#include "sidecar/mount/tree/tree.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr Instant kLogTime = 5s;
constexpr uint64_t kComparedBytes = 4096;
constexpr std::string_view kChangedElsewhere = "another client has changed or removed it since it was opened";
constexpr std::string_view kWriterKilled = "a signal ended its writer";

bool is_conflict(const Error& error) {
  return error.code() == "PreconditionFailed" || error.code() == "NoSuchKey" || error.code() == "InvalidWriteOffset";
}

}  // namespace

OpenFile::Held::Held(std::shared_ptr<OpenFile> file, Call& call) : file_(std::move(file)), call_(call) {
  if (file_) lock_ = call.lock(file_->mutex_);
}

void OpenFile::Held::commit() {
  if (file_ && file_->failure_ != 0) throw Failure(file_->failure_);
  if (file_) file_->commit(call_);
}

void OpenFile::Held::keep_readable() {
  if (file_) file_->keep_readable(call_);
}

// A version that is open is held for its readers, whatever becomes of its key.
void OpenFile::keep_readable(const Call& call) try {
  if ((draft_ ? draft_->kept() : inodes_.state(*node_).version.size) > 0) base(call);
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a read tries again, and reports it.
}

std::unique_lock<std::timed_mutex> OpenFile::lock(const Call& call) {
  auto held = call.lock(mutex_);
  if (failure_ != 0) throw Failure(failure_);
  return held;
}

std::shared_ptr<ReadAhead> OpenFile::base(const Call& call) try {
  if (base_) return base_;
  base_key_ = inodes_.key(*node_);
  const ObjectRequest request{.bucket = bucket_.name,
                              .key = base_key_,
                              .conditions = {.if_match = inodes_.state(*node_).version.etag},
                              .stop = call.stop()};
  return base_ = std::make_shared<ReadAhead>(std::make_shared<client::OpenObject>(bucket_.context, request), budgets_);
} catch (const Error& error) {
  if (is_conflict(error)) throw Failure(ESTALE, fmt::format("{}: {}", bucket_.url(base_key_), kChangedElsewhere));
  throw;
}

void OpenFile::adopt(std::shared_ptr<client::OpenObject> object, const Call& call) {
  const auto held = lock(call);
  if (base_ || object->info().etag != inodes_.state(*node_).version.etag) return;
  base_key_ = inodes_.key(*node_);
  base_ = std::make_shared<ReadAhead>(std::move(object), budgets_);
}

void OpenFile::read_base(uint64_t offset, std::span<std::byte> buffer, const Call& call) try {
  base(call)->read_exactly(offset, buffer, call);
} catch (const Error& error) {
  if (!is_conflict(error) || base_key_ == inodes_.key(*node_)) throw;
  base_.reset();
  read_base(offset, buffer, call);
}

void OpenFile::read(uint64_t offset, size_t length, const Deliver& deliver, const Call& call) {
  auto held = call.lock(mutex_);
  if (failure_ != 0 && !lost_only_appends_) throw Failure(failure_);
  const uint64_t size = draft_ ? draft_->size() : inodes_.state(*node_).version.size;
  length = std::min<uint64_t>(length, size - std::min(size, offset));
  if (length == 0) return deliver({});
  if (draft_ && offset + length > draft_->kept()) {
    draft_->read(offset, Call::buffer().first(length), call);
    const iovec whole{Call::buffer().data(), length};
    return deliver({&whole, 1});
  }
  const std::shared_ptr<ReadAhead> reader = base(call);
  held.unlock();
  try {
    reader->read(offset, length, deliver, call);
  } catch (const Error& error) {
    if (!is_conflict(error)) throw;
    // Plain S3 reads by key, which a rename or a commit through this mount may have changed.
    held = lock(call);
    if (base_ == reader && base_key_ == inodes_.key(*node_))
      throw Failure(ESTALE, fmt::format("{}: {}", bucket_.url(base_key_), kChangedElsewhere));
    if (base_ == reader) base_.reset();
    held.unlock();
    read(offset, length, deliver, call);
  }
}

void OpenFile::follow(const Call& call) try {
  if (inodes_.state(*node_).writers > 0) return;
  const auto held = call.lock(mutex_);
  const NodeState old = inodes_.state(*node_);
  if (failure_ != 0 || old.writers > 0 || old.link == Link::removed) return;
  std::string key = inodes_.key(*node_);
  const auto object = std::make_shared<client::OpenObject>(
      bucket_.context, ObjectRequest{.bucket = bucket_.name, .key = key, .stop = call.stop()});
  const ObjectInfo& info = object->info();
  if (info.size <= old.size) return;
  auto grown = std::make_shared<ReadAhead>(object, budgets_);
  // Each event has its time and a checksum, so another run's file does not have the same bytes there.
  std::vector<std::byte> last(std::min(old.size, kComparedBytes));
  std::vector<std::byte> found(last.size());
  if (!last.empty()) {
    base(call)->read_exactly(old.size - last.size(), last, call);
    grown->read_exactly(old.size - last.size(), found, call);
  }
  if (found != last) return;
  // No writer may commit through it, since the kernel may not learn its new size.
  inodes_.make_stale(*node_);
  inodes_.update(*node_, [&info](NodeState& state) {
    state.version = {info.etag, info.size};
    state.size = info.size;
    state.modified = {std::chrono::system_clock::to_time_t(info.last_modified), 0};
  });
  base_key_ = std::move(key);
  base_ = std::move(grown);
} catch (const Error& error) {
  if (errno_of(error) != ESTALE && !is_conflict(error)) throw;
}

void OpenFile::drop_idle_blocks() {
  std::unique_lock held(mutex_, std::try_to_lock);
  const std::shared_ptr<ReadAhead> reader = held ? base_ : nullptr;
  held = {};
  if (reader) reader->drop_idle();
}

std::optional<PutRequest> OpenFile::destination(bool appends, const Call& call) {
  const NodeState state = inodes_.state(*node_);
  if (state.link == Link::removed) return std::nullopt;
  PutRequest request{.bucket = bucket_.name, .key = inodes_.key(*node_)};
  if (is_unconditional_) return request;
  if (state.version.etag.empty()) {
    request.conditions.if_none_match = "*";
    return request;
  }
  request.conditions.if_match = state.version.etag;
  if (appends) {
    request.write_offset = state.version.size;
    return request;
  }
  // An edit keeps what is stored with the object, as an append does.
  const Client s3 = bucket_.s3();
  const ObjectInfo info = s3.open({bucket_.name, request.key, request.conditions, "", call.stop()}).info();
  request.attributes = info.attributes;
  request.attributes.origin.clear();
  request.encryption.server_side = info.headers.contains("x-amz-server-side-encryption");
  if (info.tag_count > 0) request.tags = s3.get_object_tagging({bucket_.name, request.key, info.version_id});
  return request;
}

void OpenFile::begin_draft(uint64_t base_size) {
  draft_ = std::make_unique<Draft>(bucket_, budgets_, static_cast<Owner&>(*this), base_size);
  drafted_at_ = now();
  inodes_.update(*node_, [base_size](NodeState& state) {
    state.is_dirty = true;
    state.size = base_size;
    state.modified = time_of_day();
  });
}

void OpenFile::end_draft() {
  draft_.reset();
  authors_.clear();
  last_author_ = -1;
  is_mapped_ = has_killed_author_ = false;
  inodes_.update(*node_, [](NodeState& state) {
    state.is_dirty = false;
    state.checked_at = now();
  });
}

// The kernel has pages of what is lost, so the name gets a new node.
Failure OpenFile::lose_draft(int number, std::string_view cause) {
  failure_ = number;
  lost_only_appends_ = draft_ && draft_->can_append();
  inodes_.make_stale(*node_);
  end_draft();
  inodes_.update(*node_, [](NodeState& state) { state.size = state.version.size; });
  log_warning(fmt::format("{}: what was written is not saved: {}", bucket_.url(inodes_.key(*node_)), cause));
  return Failure(number);
}

void OpenFile::add_writer(int flags, Call& call) {
  const auto held = lock(call);
  if (writers_++ == 0) is_log_ = outlives_writer_ = writer_reads_ = false;
  writer_reads_ |= (flags & O_ACCMODE) == O_RDWR;
  opener_ = call.thread();
  is_log_ |= (flags & O_APPEND) != 0 || is_event_file(inodes_.place(*node_).second);
  outlives_writer_ |= is_log_;
  if ((flags & O_CREAT) != 0) {
    is_new_ = true;
    is_exclusive_ = (flags & O_EXCL) != 0;
  }
  if ((flags & O_TRUNC) != 0) is_unconditional_ = !is_exclusive_;
  if ((flags & (O_CREAT | O_TRUNC)) != 0) begin_draft(0);
}

void OpenFile::change(Call& call, const std::function<void()>& step) {
  if (!draft_) begin_draft(inodes_.state(*node_).version.size);
  if (std::exchange(last_author_, call.thread()) != call.thread()) authors_.insert(process_of(call.thread()));
  try {
    step();
  } catch (const Error& error) {
    if (is_conflict(error)) throw lose_draft(is_exclusive_ ? EEXIST : ESTALE, kChangedElsewhere);
    throw lose_draft(errno_of(error), call.explain(error));
  } catch (const std::exception& error) {
    throw lose_draft(errno_of(error), error.what());
  }
  inodes_.update(*node_, [this](NodeState& state) {
    state.size = draft_->size();
    state.modified = time_of_day();
  });
}

void OpenFile::write(uint64_t offset, std::span<const std::byte> bytes, bool is_from_mapping, Call& call) {
  const auto held = lock(call);
  is_mapped_ |= is_from_mapping;
  change(call, [&] { draft_->write(offset, bytes, call); });
}

void OpenFile::resize(uint64_t size, Call& call) {
  const auto held = lock(call);
  if (size != inodes_.state(*node_).size) change(call, [&] { draft_->resize(size, call); });
}

void OpenFile::commit(Call& call, bool may_try_again) {
  if (!draft_) return;
  try {
    const Inodes::Claim claim(inodes_, {node_}, call);
    const Link link = inodes_.state(*node_).link;
    if (link == Link::removed) return;
    if (link == Link::stale) throw Failure(ESTALE, std::string(kChangedElsewhere));
    const Changing changing(listings_, inodes_.key(*node_));
    if (const auto etag = draft_->commit(call)) {
      inodes_.record_commit(*node_, {*etag, draft_->size()});
      base_.reset();
    }
  } catch (const Error& error) {
    if (is_conflict(error)) throw lose_draft(is_exclusive_ ? EEXIST : ESTALE, kChangedElsewhere);
    // If it did arrive, the next try is a conflict and not a repeat.
    const bool is_passing = error.kind() == ErrorKind::network || error.kind() == ErrorKind::cancelled;
    if (may_try_again && is_passing && !draft_->is_streaming()) throw;
    throw lose_draft(errno_of(error), call.explain(error));
  } catch (const std::exception& error) {
    throw lose_draft(errno_of(error), error.what());
  }
  is_new_ = is_exclusive_ = is_unconditional_ = false;
  end_draft();
  if (inodes_.state(*node_).readers > 0) keep_readable(call);
}

// The kernel says so only after close(2) has returned, which is too late to report an error.
bool OpenFile::is_last_close(const Call& call) const {
  if (writers_ != 1 || call.thread() == 0) return false;
  if (call.thread() != opener_ && process_of(call.thread()) != process_of(opener_)) return false;
  return !may_have_open(call.thread(), inodes_.place(*node_).second);
}

// A worker that is killed must not take with it what its parent has written, or has yet to write.
void OpenFile::note_killed(pid_t process) {
  if (authors_.erase(process) == 0 && !is_mapped_) return;
  has_killed_author_ = true;
  last_author_ = -1;
  if ((authors_.empty() || is_mapped_) && process == process_of(opener_)) throw lose_draft(EIO, kWriterKilled);
}

void OpenFile::finish(bool was_killed, Call& call) {
  const bool is_cut_short = was_killed || (has_killed_author_ && authors_.empty());
  if (is_cut_short && !outlives_writer_) throw lose_draft(EIO, kWriterKilled);
  commit(call);
}

void OpenFile::flush(bool was_killed, Call& call) {
  const auto held = lock(call);
  if (!draft_) return;
  if (was_killed && !outlives_writer_) return note_killed(process_of(call.thread()));
  if (authors_.empty()) {
    if (!was_killed && is_last_close(call)) return finish(/*was_killed=*/false, call);
    // The shell's `>`. A new file of a program's output is mostly wanted however the program ends.
    outlives_writer_ |= is_new_ && !was_killed && !has_killed_author_;
    return;
  }
  // A child that only inherited the descriptor must not commit its parent's half.
  if (!is_mapped_ && call.thread() != last_author_ && !authors_.contains(process_of(call.thread()))) return;
  commit(call);
}

void OpenFile::sync(Call& call) {
  const auto held = lock(call);
  commit(call);
  if (writer_reads_) keep_readable(call);
}

void OpenFile::remove_writer(bool was_killed, Call& call) {
  const std::lock_guard held(mutex_);
  if (--writers_ == 0 && draft_) finish(was_killed, call);
}

void OpenFile::commit_log(Call& call) {
  const std::unique_lock held(mutex_, std::try_to_lock);
  if (held && is_log_ && draft_ && !authors_.empty() && now() - drafted_at_ >= kLogTime)
    commit(call, /*may_try_again=*/true);
}

}  // namespace crowfly::sidecar::mount
