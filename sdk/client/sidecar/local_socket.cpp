#include "sdk/client/sidecar/local_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "platform/error.h"

namespace crowfly::client {

LocalSocket LocalSocket::usual(const layout::ClusterId& cluster, bool is_for_all) {
  return {"@crowfly/" + cluster.hex() + '/' + (is_for_all ? "all" : std::to_string(geteuid()))};
}

platform::Endpoint LocalSocket::endpoint() const {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) throw platform::Error("a socket's path may have at most 107 bytes");
  name.copy(address.sun_path, name.size());
  if (name.starts_with('@')) address.sun_path[0] = '\0';
  platform::Endpoint endpoint{.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size())};
  std::memcpy(&endpoint.storage, &address, sizeof address);
  return endpoint;
}

// Containers may see one file at different paths.
PoolStream::Binding LocalSocket::binding() const { return {name.starts_with('@') ? name : "file", /*is_local=*/true}; }

bool is_own_user(const platform::Descriptor& socket) {
  ucred other{};
  socklen_t size = sizeof other;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 && other.uid == geteuid();
}

}  // namespace crowfly::client
