#include <fcntl.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "platform/error.h"
#include "platform/text.h"
#include "sdk/cli/doctor/findings.h"
#include "sdk/client/context.h"

namespace crowfly::cli {
namespace {

// Throws std::runtime_error. Its messages are so small that no write blocks.
void ping_sidecar(client::PoolStream& stream, std::chrono::milliseconds patience) {
  const auto deadline = platform::Clock::now() + patience;
  const auto await_bytes = [&] {
    if (!platform::wait_for(stream.descriptor(), POLLIN, deadline)) throw platform::Error("it does not answer");
  };
  while (!stream.shake_hands()) await_bytes();
  stream.write(protocol::ChunkQuery{}.encode());
  protocol::ChunkAnswer::Wire answer{};
  for (size_t count = 0; count < answer.size(); count += stream.read(std::span(answer).subspan(count))) await_bytes();
  if (protocol::ChunkAnswer::decode(answer) != protocol::ChunkAnswer{}) throw platform::Error("its answer is no pong");
}

Finding check_sidecars_pool(const client::LocalSocket& socket, const protocol::PoolKeys& pool,
                            std::chrono::milliseconds patience) {
  const std::string subject =
      fmt::format("the sidecar at {}, for the pool of device {}", socket.name, number(pool.devices.front()));
  std::optional<client::PoolStream> stream;
  try {
    ping_sidecar(stream.emplace(platform::start_connecting(socket.endpoint()), socket.binding(), pool.current),
                 patience);
    return Finding::ok("sidecar", subject + ": it accepts this key, so reads use its cache");
  } catch (const std::runtime_error& error) {
    return {Finding::Level::warning, "sidecar", fmt::format("{}: {}; reads go without it", subject, error.what()),
            stream && stream->was_refused()
                ? "give the sidecar a key with direct access to this pool"
                : "see the sidecar's log; if it runs as another user, give it --socket-allow-other"};
  }
}

// Empty if it is not on the PATH.
std::filesystem::path find_program(std::string_view name) {
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : platform::split_list(folders != nullptr ? folders : "", ':')) {
    std::filesystem::path program = std::filesystem::path(folder) / name;
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

struct MountObstacle {
  std::string cause;
  std::string remedy;
};

std::optional<MountObstacle> find_mount_obstacle() {
  // A container's device rules show only in an open.
  const int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
  if (device < 0) {
    return MountObstacle{fmt::format("/dev/fuse: {}", std::strerror(errno)),
                         "modprobe fuse, and give /dev/fuse the mode 0666; a container needs it as a device"};
  }
  close(device);
  if (prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) != 1) {
    return MountObstacle{"no program here can have CAP_SYS_ADMIN", "give the container or the service that capability"};
  }
  if (geteuid() == 0) return std::nullopt;
  const std::filesystem::path program = find_program("fusermount3");
  if (program.empty()) return MountObstacle{"fusermount3 is not on the PATH", "install fuse3"};
  if ((status(program).permissions() & std::filesystem::perms::set_uid) == std::filesystem::perms::none) {
    return MountObstacle{program.string() + " is not setuid", "install fuse3 again, or run the sidecar as root"};
  }
  if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
    return MountObstacle{"fusermount3 may not gain privileges here",
                         "turn off systemd's NoNewPrivileges, or give the container allowPrivilegeEscalation"};
  }
  return std::nullopt;
}

}  // namespace

Findings check_sidecar(client::Context& context, const layout::ClusterId& cluster) {
  const Config& config = context.config;
  if (config.sidecar_socket == client::kNoSocket) return {Finding::ok("sidecar", "CROWFLY_SIDECAR_SOCKET is off")};
  const auto socket = context.devices.sidecar().find_socket(cluster);
  if (!socket && config.sidecar_socket.empty()) {
    return {Finding::ok("sidecar", "this user has no sidecar for this cluster here, and needs none")};
  }
  if (!socket) {
    return {{Finding::Level::warning, "sidecar",
             fmt::format("this user finds nothing listening at {}; reads go without a sidecar", config.sidecar_socket),
             "start crowfly-sidecar with that --socket, and with --socket-allow-other if it is another user's; or "
             "unset CROWFLY_SIDECAR_SOCKET"}};
  }
  try {
    Findings findings;
    const protocol::PoolKeyList keys = client::fetch_pool_keys(context.service, {{}, 1, config.connect_timeout});
    for (const protocol::PoolKeys& pool : keys.pools) {
      if (!pool.devices.empty()) findings.push_back(check_sidecars_pool(*socket, pool, config.connect_timeout));
    }
    return findings;
  } catch (const std::runtime_error& error) {
    return {{Finding::Level::warning, "sidecar",
             fmt::format("the gateway gave no key for the sidecar at {}: {}", socket->name, error.what()),
             "see that the gateway runs, and is as new as the sidecar"}};
  }
}

Finding check_fuse() {
  const auto obstacle = find_mount_obstacle();
  if (!obstacle) return Finding::ok("fuse", "this user may use FUSE, to mount buckets");
  const std::string text = "this user cannot mount buckets: " + obstacle->cause;
  if (find_program("crowfly-sidecar").empty()) return Finding::ok("fuse", text + "; only crowfly-sidecar would");
  return {Finding::Level::warning, "fuse", text, obstacle->remedy};
}

}  // namespace crowfly::cli
