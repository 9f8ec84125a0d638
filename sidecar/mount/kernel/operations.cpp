#include "sidecar/mount/kernel/operations.h"

#include <fuse_lowlevel.h>
#include <prometheus/counter.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>

#include "sidecar/mount/file_system.h"
#include "sidecar/mount/names.h"
#include "sidecar/mount/processes.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr Call::Kind kQuery = Call::Kind::query;
constexpr Call::Kind kChange = Call::Kind::change;

// Only an event file's attributes change without the kernel. Otherwise it is names that go out of date.
double attribute_seconds(bool is_followed) { return is_followed ? 1 : 3600; }

FileSystem& file_system_of(fuse_req_t request) { return *static_cast<FileSystem*>(fuse_req_userdata(request)); }

// NOLINTBEGIN(performance-no-int-to-ptr): the kernel keeps a handle as a number.
Handle& handle_of(const fuse_file_info* info) { return *reinterpret_cast<Handle*>(info->fh); }
FolderReader& folder_of(const fuse_file_info* info) { return *reinterpret_cast<FolderReader*>(info->fh); }
// NOLINTEND(performance-no-int-to-ptr)

uint64_t number_of(const FileSystem& files, const Handle& handle) {
  return files.inodes.attributes(*handle.node).st_ino;
}

// `answer` either replies or throws.
void serve(fuse_req_t request, Call::Kind kind, const auto& answer) {
  FileSystem& files = file_system_of(request);
  Call call(files.watchdog, kind, fuse_req_ctx(request)->pid, request);
  const auto on_interrupt = [](fuse_req_t which, void* watchdog) {
    static_cast<Watchdog*>(watchdog)->interrupt(which);
  };
  fuse_req_interrupt_func(request, on_interrupt, &files.watchdog);
  try {
    answer(files, call);
  } catch (const std::exception& error) {
    const bool is_interrupted = call.cause() == Call::Cause::interrupted && kind == kQuery;
    const int number = is_interrupted ? EINTR : errno_of(error);
    if (!is_interrupted && *error.what() != '\0') log_warning(call.explain(error));
    if (number == EIO) files.counters.errors.Increment();
    fuse_reply_err(request, number);
  }
}

// For a change whose reply is only whether it worked.
void serve_change(fuse_req_t request, const auto& change) {
  serve(request, kChange, [&](FileSystem& files, Call& call) {
    change(files, call);
    fuse_reply_err(request, 0);
  });
}

fuse_entry_param for_kernel(const Entry& entry) {
  return {.ino = entry.node->id,
          .attr = entry.attributes,
          .attr_timeout = attribute_seconds(entry.is_followed),
          .entry_timeout = std::chrono::duration<double>(entry.good_for).count()};
}

void reply_entry(fuse_req_t request, FileSystem& files, const Entry& entry) {
  const fuse_entry_param reply = for_kernel(entry);
  if (fuse_reply_entry(request, &reply) != 0) files.inodes.forget(reply.ino, 1);
}

void describe(const Handle& handle, fuse_file_info* info) {
  info->fh = reinterpret_cast<uint64_t>(&handle);
  info->keep_cache = 1;
  info->noflush = handle.skips_flush ? 1 : 0;
}

void on_init(void*, fuse_conn_info* connection) {
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_HANDLE_KILLPRIV);
  connection->max_write = std::min<unsigned>(connection->max_write, kBlockBytes);
  connection->max_background = 2 * kWorkers;
}

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char* text) {
  serve(request, kQuery, [&, name = std::string(text)](FileSystem& files, Call& call) {
    const NodePtr folder = files.inodes.get(parent);
    if (call.thread() == files.dropping_thread) {
      const NodePtr known = files.inodes.find(*folder, name);
      if (!known || known->id == files.dropped_folder) throw Failure(ENOENT);
      return reply_entry(request, files, files.inodes.refer(known));
    }
    std::optional<Entry> entry = files.handles.look_up_again(*folder, name, call.thread());
    if (!entry && files.scans.is_scanning(call.thread())) {
      // A scan's opens show whether their folders are still there.
      const NodePtr known = files.inodes.find(*folder, name);
      if (known && known->is_folder && files.inodes.state(*known).was_listed) entry = files.inodes.refer(known, 100ms);
    }
    reply_entry(request, files, entry ? *entry : files.tree.look_up(folder, name, call));
  });
}

void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t references) {
  file_system_of(request).inodes.forget(id, references);
  fuse_reply_none(request);
}

void reply_attributes(fuse_req_t request, const FileSystem& files, const Node& node) {
  const struct stat attributes = files.inodes.attributes(node);
  fuse_reply_attr(request, &attributes, attribute_seconds(is_event_file(files.inodes.place(node).second)));
}

void on_getattr(fuse_req_t request, fuse_ino_t id, fuse_file_info*) {
  serve(request, kQuery, [&](FileSystem& files, Call& call) {
    const NodePtr node = files.inodes.get(id);
    const std::shared_ptr<OpenFile> file = files.inodes.file(*node);
    if (file && is_event_file(files.inodes.place(*node).second)) file->follow(call);
    reply_attributes(request, files, *node);
  });
}

// Modes are not enforced, but this is how chdir(2) is heard of.
void on_access(fuse_req_t request, fuse_ino_t id, int wanted) {
  serve(request, kQuery, [&](FileSystem& files, Call&) {
    if (const NodePtr node = files.inodes.get(id); node->is_folder && wanted == X_OK) files.inodes.note_entered(*node);
    fuse_reply_err(request, 0);
  });
}

void truncate_by_name(FileSystem& files, const NodePtr& node, uint64_t size, Call& call) {
  Handle& handle = files.handles.open(node, O_WRONLY, nullptr, call);
  try {
    handle.file->resize(size, call);
    handle.file->flush(/*was_killed=*/false, call);
  } catch (...) {
    files.handles.release(handle, call);
    throw;
  }
  files.handles.release(handle, call);
}

void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat* given, int which, fuse_file_info* info) {
  serve(request, kChange, [&](FileSystem& files, Call& call) {
    const NodePtr node = files.inodes.get(id);
    const auto sets = [which](int bit) { return (which & bit) != 0; };
    const uid_t caller = fuse_req_ctx(request)->uid;
    if (sets(FUSE_SET_ATTR_UID) && caller != 0 && given->st_uid != caller &&
        given->st_uid != files.inodes.state(*node).owner) {
      throw Failure(EPERM);
    }
    if (sets(FUSE_SET_ATTR_SIZE) && info != nullptr) handle_of(info).file->resize(given->st_size, call);
    if (sets(FUSE_SET_ATTR_SIZE) && info == nullptr) truncate_by_name(files, node, given->st_size, call);
    files.inodes.update(*node, [&](NodeState& state) {
      if (sets(FUSE_SET_ATTR_MODE)) state.mode = given->st_mode & ALLPERMS;
      if (sets(FUSE_SET_ATTR_UID)) state.owner = given->st_uid;
      if (sets(FUSE_SET_ATTR_GID)) state.group = given->st_gid;
      if (sets(FUSE_SET_ATTR_MTIME)) state.modified = sets(FUSE_SET_ATTR_MTIME_NOW) ? time_of_day() : given->st_mtim;
    });
    reply_attributes(request, files, *node);
  });
}

void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  serve(request, kChange, [&](FileSystem& files, Call& call) {
    reply_entry(request, files, files.tree.make_folder(files.inodes.get(parent), name, mode, call));
  });
}

void on_unlink(fuse_req_t request, fuse_ino_t parent, const char* name) {
  serve_change(request,
               [&](FileSystem& files, Call& call) { files.tree.remove_file(files.inodes.get(parent), name, call); });
}

void on_rmdir(fuse_req_t request, fuse_ino_t parent, const char* name) {
  serve_change(request,
               [&](FileSystem& files, Call& call) { files.tree.remove_folder(files.inodes.get(parent), name, call); });
}

void on_rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent, const char* new_name,
               unsigned flags) {
  serve_change(request, [&](FileSystem& files, Call& call) {
    if ((flags & ~RENAME_NOREPLACE) != 0) throw Failure(EINVAL);
    files.tree.rename(files.inodes.get(parent), name, files.inodes.get(new_parent), new_name, flags == 0, call);
  });
}

void on_open(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  serve(request, kQuery, [&](FileSystem& files, Call& call) {
    // This saves a round trip for the read. If it fails, the kernel asks.
    const auto preload = [&files](uint64_t node, std::span<const std::byte> bytes) {
      fuse_bufvec source{.count = 1};
      source.buf[0] = {.size = bytes.size(), .mem = const_cast<std::byte*>(bytes.data())};
      if (fuse_lowlevel_notify_store(files.session, node, 0, &source, FUSE_BUF_NO_SPLICE) == 0)
        files.counters.read_bytes.Increment(static_cast<double>(bytes.size()));
    };
    Handle& handle = files.handles.open(files.inodes.get(id), info->flags, preload, call);
    // A scan is spared a round trip at each close, which a reader needs only to end its process's locks.
    handle.skips_flush = handle.is_scanned && !files.locks.is_locked(number_of(files, handle));
    describe(handle, info);
    if (fuse_reply_open(request, info) == 0) return;
    handle.was_killed = true;
    files.handles.release(handle, call);
  });
}

void on_create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, fuse_file_info* info) {
  serve(request, kChange, [&](FileSystem& files, Call& call) {
    const auto [entry, handle] = files.handles.create(files.inodes.get(parent), name, mode, info->flags, call);
    describe(*handle, info);
    const fuse_entry_param reply = for_kernel(entry);
    if (fuse_reply_create(request, &reply, info) == 0) return;
    handle->was_killed = true;
    files.handles.release(*handle, call);
    files.inodes.forget(reply.ino, 1);
  });
}

void on_read(fuse_req_t request, fuse_ino_t, size_t length, off_t offset, fuse_file_info* info) {
  serve(request, kQuery, [&](FileSystem& files, Call& call) {
    const auto deliver = [&](std::span<const iovec> parts) {
      for (const iovec& part : parts) files.counters.read_bytes.Increment(static_cast<double>(part.iov_len));
      fuse_reply_iov(request, parts.data(), static_cast<int>(parts.size()));
    };
    // Once it has its bytes, the kernel may release the handle.
    const std::shared_ptr<OpenFile> file = handle_of(info).file;
    file->read(offset, length, deliver, call);
  });
}

void on_write(fuse_req_t request, fuse_ino_t, const char* bytes, size_t length, off_t offset, fuse_file_info* info) {
  serve(request, kChange, [&](FileSystem& files, Call& call) {
    handle_of(info).file->write(offset, std::as_bytes(std::span(bytes, length)), info->writepage != 0, call);
    files.counters.written_bytes.Increment(static_cast<double>(length));
    fuse_reply_write(request, length);
  });
}

void on_flush(fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  serve_change(request, [&](FileSystem& files, Call& call) {
    Handle& handle = handle_of(info);
    const auto unlock = [&] { files.locks.close(number_of(files, handle), info->lock_owner, &handle); };
    if (!handle.is_writer) return unlock();
    const bool was_killed = is_dying_of_signal(call.thread());
    handle.was_killed = was_killed;
    try {
      handle.file->flush(was_killed, call);
    } catch (...) {
      unlock();
      throw;
    }
    unlock();
  });
}

void on_fsync(fuse_req_t request, fuse_ino_t, int, fuse_file_info* info) {
  serve_change(request, [&](FileSystem&, Call& call) { handle_of(info).file->sync(call); });
}

void on_release(fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  serve_change(request, [&](FileSystem& files, Call& call) {
    Handle& handle = handle_of(info);
    files.locks.release(number_of(files, handle), &handle);
    files.handles.release(handle, call);
  });
}

void request_lock(fuse_req_t request, const fuse_file_info* info, Lock wanted, Locks::Mode mode) {
  FileSystem& files = file_system_of(request);
  wanted.file = number_of(files, handle_of(info));
  wanted.owner = info->lock_owner;
  wanted.handle = &handle_of(info);
  files.locks.request(wanted, mode, request);
}

Lock lock_of(const struct flock& range) {
  const uint64_t first = range.l_start;
  const uint64_t last = range.l_len == 0 ? Lock::kEndOfFile : first + range.l_len - 1;
  return {.type = range.l_type, .first = first, .last = last, .process = range.l_pid};
}

void on_getlk(fuse_req_t request, fuse_ino_t, fuse_file_info* info, struct flock* range) {
  request_lock(request, info, lock_of(*range), Locks::Mode::test);
}

void on_setlk(fuse_req_t request, fuse_ino_t, fuse_file_info* info, struct flock* range, int waits) {
  request_lock(request, info, lock_of(*range), waits != 0 ? Locks::Mode::wait : Locks::Mode::try_once);
}

void on_flock(fuse_req_t request, fuse_ino_t, fuse_file_info* info, int operation) {
  const int type = (operation & LOCK_EX) != 0 ? F_WRLCK : (operation & LOCK_SH) != 0 ? F_RDLCK : F_UNLCK;
  request_lock(request, info, {.is_flock = true, .type = type},
               (operation & LOCK_NB) != 0 ? Locks::Mode::try_once : Locks::Mode::wait);
}

void close_folder(FileSystem& files, const fuse_file_info* info) {
  const std::lock_guard lock(files.folders_mutex);
  files.open_folders.erase(&folder_of(info));
}

void on_opendir(fuse_req_t request, fuse_ino_t id, fuse_file_info* info) {
  serve(request, kQuery, [&](FileSystem& files, Call&) {
    auto reader =
        std::make_unique<FolderReader>(files.bucket, files.inodes, files.listings, files.budgets, files.inodes.get(id));
    const FolderReader* address = reader.get();
    info->fh = reinterpret_cast<uint64_t>(address);
    std::unique_lock lock(files.folders_mutex);
    files.open_folders.emplace(address, std::move(reader));
    lock.unlock();
    if (fuse_reply_open(request, info) != 0) close_folder(files, info);
  });
}

void on_readdirplus(fuse_req_t request, fuse_ino_t, size_t room, off_t offset, fuse_file_info* info) {
  serve(request, kQuery, [&](FileSystem& files, Call& call) {
    FolderReader& reader = folder_of(info);
    reader.seek(offset, call);
    char* const reply = reinterpret_cast<char*>(Call::buffer().data());
    room = std::min(room, kBlockBytes);
    size_t used = 0;
    std::vector<uint64_t> referred;
    for (uint64_t position = offset; const auto* item = reader.at(position, used == 0, call); ++position) {
      const char* name = item->name.c_str();
      if (fuse_add_direntry_plus(request, nullptr, 0, name, nullptr, 0) > room - used) break;
      const auto entry =
          item->seen ? files.inodes.observe_listed(reader.folder(), item->name, *item->seen) : std::nullopt;
      // Without a node, the kernel takes only the name.
      fuse_entry_param one = entry ? for_kernel(*entry) : fuse_entry_param{};
      if (entry) {
        referred.push_back(one.ino);
      } else {
        one.attr.st_ino = files.inodes.number(*reader.folder(), item->name);
        one.attr.st_mode = item->is_folder ? S_IFDIR : S_IFREG;
      }
      used += fuse_add_direntry_plus(request, reply + used, room - used, name, &one, static_cast<off_t>(position + 1));
    }
    if (fuse_reply_buf(request, reply, used) == 0) return;
    for (const uint64_t id : referred) files.inodes.forget(id, 1);
  });
}

void on_releasedir(fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  close_folder(file_system_of(request), info);
  fuse_reply_err(request, 0);
}

// Only the root key may see how full the pool is. Programs that check for room must find some.
void on_statfs(fuse_req_t request, fuse_ino_t) {
  constexpr uint64_t kUnitBytes = 4096;
  constexpr uint64_t kUnits = (uint64_t{1} << 50) / kUnitBytes;
  struct statvfs space{};
  space.f_bsize = space.f_frsize = kUnitBytes;
  space.f_blocks = space.f_bfree = space.f_bavail = space.f_files = space.f_ffree = kUnits;
  space.f_namemax = kMaxNameBytes;
  fuse_reply_statfs(request, &space);
}

}  // namespace

// Where there is no answer, the kernel does what is wanted: it copies ranges by reads and writes, and says
// EOPNOTSUPP to extended attributes and fallocate(2).
const fuse_lowlevel_ops& operations() {
  static const fuse_lowlevel_ops table{
      .init = on_init,
      .lookup = on_lookup,
      .forget = on_forget,
      .getattr = on_getattr,
      .setattr = on_setattr,
      .mknod = [](fuse_req_t request, fuse_ino_t, const char*, mode_t, dev_t) { fuse_reply_err(request, EPERM); },
      .mkdir = on_mkdir,
      .unlink = on_unlink,
      .rmdir = on_rmdir,
      .symlink = [](fuse_req_t request, const char*, fuse_ino_t, const char*) { fuse_reply_err(request, EPERM); },
      .rename = on_rename,
      .link = [](fuse_req_t request, fuse_ino_t, fuse_ino_t, const char*) { fuse_reply_err(request, EPERM); },
      .open = on_open,
      .read = on_read,
      .write = on_write,
      .flush = on_flush,
      .release = on_release,
      .fsync = on_fsync,
      .opendir = on_opendir,
      .releasedir = on_releasedir,
      .statfs = on_statfs,
      .access = on_access,
      .create = on_create,
      .getlk = on_getlk,
      .setlk = on_setlk,
      .flock = on_flock,
      .readdirplus = on_readdirplus,
  };
  return table;
}

}  // namespace crowfly::sidecar::mount
