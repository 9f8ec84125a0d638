#include "sidecar/mount/kernel/session.h"

#include <fmt/core.h>
#include <fuse_lowlevel.h>
#include <linux/fuse.h>
#include <mntent.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <future>

#include "sidecar/mount/kernel/operations.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr std::string_view kMountType = "fuse.crowfly";

// Of the uppermost mount there. Empty if there is none.
std::string mount_type_at(const std::filesystem::path& folder) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"), endmntent);
  std::string type;
  while (const mntent* entry = table ? getmntent(table.get()) : nullptr) {
    if (folder == entry->mnt_dir) type = entry->mnt_type;
  }
  return type;
}

bool detach(const std::filesystem::path& folder) {
  if (umount2(folder.c_str(), MNT_DETACH) == 0) return true;
  const std::array<const char*, 6> command{"fusermount3", "-u", "-z", "--", folder.c_str(), nullptr};
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

[[noreturn]] void refuse_folder(const std::filesystem::path& folder, std::string_view cause) {
  throw std::runtime_error(fmt::format("cannot mount on {}: {}", folder.string(), cause));
}

thread_local bool is_answering_init = false;

// libfuse 3.14 never passes FUSE_CAP_PARALLEL_DIROPS on. Without it a folder has one lookup at a time, and the others
// wait where no signal reaches them.
ssize_t send_reply(int descriptor, iovec* parts, int count, void*) {
  if (is_answering_init && count == 2) static_cast<fuse_init_out*>(parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
  return writev(descriptor, parts, count);
}

constexpr fuse_custom_io kConnection{.writev = send_reply, .read = [](int descriptor, void* bytes, size_t room, void*) {
                                       return read(descriptor, bytes, room);
                                     }};

// libfuse parts its options at commas.
std::string as_option(std::string_view value) {
  std::string escaped;
  for (const char letter : value) escaped.append(letter == ',' || letter == '\\' ? "\\" : "").push_back(letter);
  return escaped;
}

}  // namespace

std::filesystem::path prepare_folder(const std::filesystem::path& folder) {
  // With a slash at its end, resolving it would ask a dead mount whether it is a folder.
  const std::filesystem::path given = folder.has_filename() ? folder : folder.parent_path();
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(given.c_str(), nullptr), std::free);
  if (!resolved) refuse_folder(folder, fmt::format("{}; make the folder first", std::strerror(errno)));
  std::filesystem::path real = resolved.get();
  while (mount_type_at(real) == kMountType) {
    // Unlike stat(2), this is never answered from the kernel's cache.
    struct statfs space{};
    if (statfs(real.c_str(), &space) == 0) refuse_folder(folder, "a sidecar has it mounted already");
    if (errno != ENOTCONN || !detach(real))
      refuse_folder(folder, "an earlier mount is still there; remove it with fusermount3 -uz");
  }
  std::error_code error;
  if (!is_directory(real, error)) refuse_folder(folder, error ? error.message() : "it is not a folder");
  return real;
}

void give_up_descriptors() {
  if (unshare(CLONE_FILES) == 0) closefrom(STDERR_FILENO + 1);
}

Session::Session(const MountPoint& point, const Options& options, FileSystem& files)
    : folder_(point.folder), files_(files) {
  if (access("/dev/fuse", F_OK) != 0) {
    refuse_folder(folder_, "there is no /dev/fuse; run modprobe fuse, or give the container that device");
  }
  std::string settings = fmt::format("-osubtype=crowfly,noatime,fsname={}{}{}", as_option(point.url()),
                                     options.read_only ? ",ro" : "", options.allow_other ? ",allow_other" : "");
  std::string program = "crowfly-sidecar";
  std::array words{program.data(), settings.data()};
  fuse_args arguments{words.size(), words.data(), 0};
  session_ = fuse_session_new(&arguments, &operations(), sizeof(fuse_lowlevel_ops), &files);
  fuse_opt_free_args(&arguments);
  if (session_ == nullptr) refuse_folder(folder_, "libfuse refused its options");
  if (fuse_session_mount(session_, folder_.c_str()) != 0) {
    fuse_session_destroy(session_);
    refuse_folder(folder_, fmt::format("this user needs fusermount3, and the right to write to the folder and to "
                                       "/dev/fuse{}; a container needs CAP_SYS_ADMIN",
                                       options.allow_other ? ", and user_allow_other in /etc/fuse.conf" : ""));
  }
  files.session = session_;
  fuse_session_custom_io(session_, &kConnection, descriptor());
  fcntl(descriptor(), F_SETFL, O_NONBLOCK);
}

// Closing the connection fails what is in flight, and the unmount is lazy, so neither waits for programs.
Session::~Session() {
  fuse_session_unmount(session_);
  fuse_session_destroy(session_);
}

int Session::descriptor() const { return fuse_session_fd(session_); }

void Session::process(std::span<std::byte> request) {
  is_answering_init = reinterpret_cast<const fuse_in_header*>(request.data())->opcode == FUSE_INIT;
  const fuse_buf buffer{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
}

// The kernel then sends reads of up to a block, and does not take a random one of over 128 KiB for the start of a run.
// Only root may ask for that.
void Session::widen_read_ahead() const {
  struct stat root{};
  // It returns after the kernel's first request, whose reply sets the same number.
  const auto ask = [&] {
    give_up_descriptors();
    if (stat(folder_.c_str(), &root) != 0) refuse_folder(folder_, std::strerror(errno));
  };
  std::async(std::launch::async, ask).get();
  std::ofstream(fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", major(root.st_dev), minor(root.st_dev)))
      << (kBlockBytes >> 10);
}

// It looks the folder up, and is told that it is gone. A notice to the kernel would wait for the parent's lock with the
// connection in hand, and so for ever if the process were killed while it had a request in that parent.
void Session::drop_folder(const Inodes::Folder& folder) const {
  files_.dropping_thread = gettid();
  files_.dropped_folder = folder.id;
  std::error_code gone;
  std::ignore = symlink_status(folder_ / folder.path, gone);
}

}  // namespace crowfly::sidecar::mount
