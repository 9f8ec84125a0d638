#include "sdk/fabric/rdma/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric::rdma {
namespace {

Library load() {
  const Library loaded;
  // On older kernels, a fork would otherwise part the process from its pinned pages.
  if (loaded.fork_status() == IBV_FORK_DISABLED) loaded.fork_init();
  return loaded;
}

}  // namespace

void* find_function(const char* library, const char* name, const char* version) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);  // Never closed.
  void* function = handle == nullptr ? nullptr : dlvsym(handle, name, version);
  if (function != nullptr) return function;
  throw Error(
      fmt::format("RDMA needs a current rdma-core ({}); install libibverbs1, librdmacm1 and ibverbs-providers, "
                  "or use nvme+tcp",
                  dlerror()));
}

const Library& library() {
  const platform::NoFork no_fork;
  static const Library kLibrary = load();
  return kLibrary;
}

}  // namespace crowfly::fabric::rdma
