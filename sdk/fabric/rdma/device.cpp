#include <map>
#include <mutex>

#include "sdk/fabric/rdma/verbs.h"

namespace crowfly::fabric::rdma {
namespace {

struct Device {
  ibv_context* context = nullptr;
  Owned<rdma_cm_id, &Library::destroy_id> anchor;
};

struct Devices {
  std::mutex mutex;
  std::map<ibv_device*, Device> opened;
};

// librdmacm keeps a protection domain on its context for as long as any id is bound to the device. With one bound for
// good, no forked child has to make that domain, which it would do on its parent's context and leave behind there.
Owned<rdma_cm_id, &Library::destroy_id> bind_beside(const rdma_cm_id& id) {
  rdma_cm_id* bound = nullptr;
  if (library().create_id(nullptr, &bound, nullptr, RDMA_PS_TCP) != 0) platform::throw_system_error("cannot use RDMA");
  Owned<rdma_cm_id, &Library::destroy_id> anchor(bound);
  rdma_addr address = id.route.addr;
  address.src_sin.sin_port = 0;  // Where IPv6 has it too.
  if (library().bind_addr(bound, &address.src_addr) != 0)
    platform::throw_system_error("cannot bind to the RDMA device");
  return anchor;
}

}  // namespace

ibv_context* own_context(const rdma_cm_id& id) {
  const platform::NoFork no_fork;
  auto& devices = platform::of_this_process<Devices>();
  const std::lock_guard lock(devices.mutex);
  Device& device = devices.opened[id.verbs->device];
  if (!device.anchor) device.anchor = bind_beside(id);
  if (device.context == nullptr) {
    device.context = made(library().open_device(id.verbs->device), "cannot open the RDMA device");
    platform::withhold_from_children(device.context->cmd_fd);
  }
  return device.context;
}

}  // namespace crowfly::fabric::rdma
