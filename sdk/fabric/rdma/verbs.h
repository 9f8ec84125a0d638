#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <type_traits>

#include "platform/descriptor.h"
#include "sdk/fabric/queue.h"
#include "sdk/fabric/rdma/library.h"

namespace crowfly::fabric::rdma {

// `release` is a function, or a member of Library.
template <auto release>
struct Releaser {
  template <class Object>
  void operator()(Object* object) const {
    if constexpr (std::is_member_pointer_v<decltype(release)>) {
      (library().*release)(object);
    } else {
      release(object);
    }
  }
};

template <class Object, auto release>
using Owned = std::unique_ptr<Object, Releaser<release>>;

using Region = Owned<ibv_mr, &Library::dereg_mr>;

constexpr const char* kMemlockRemedy =
    "raise the limit on locked memory (ulimit -l, LimitMEMLOCK= for systemd, --ulimit memlock=-1 for Docker)";

inline bool means_memlock(int code) { return code == ENOMEM || code == EPERM; }

[[noreturn]] inline void throw_verbs_error(const std::string& what, int code) {
  if (means_memlock(code)) throw Error(what + ": too little memory may be locked; " + kMemlockRemedy);
  platform::throw_system_error(what, code);
}

// Passes on what a verb made, or throws Error.
template <class Object>
Object* made(Object* object, const char* what) {
  const int code = errno;
  if (object == nullptr) throw_verbs_error(what, code);
  return object;
}

// This process's context on the device that an id's address resolved to. It stays open. Throws Error.
//
// librdmacm has a context too, id.verbs, but it keeps that across a fork, and a child cannot share one with its parent:
// the provider's doorbells and the kernel's objects belong to the process that opened it.
ibv_context* own_context(const rdma_cm_id& id);

}  // namespace crowfly::fabric::rdma
