#pragma once

#include "sdk/fabric/rdma/verbs.h"

namespace crowfly::fabric::rdma {

// This process's context on the device that an id's address resolved to. It stays open. Throws Error.
//
// librdmacm has a context too, id.verbs, but it keeps that across a fork, and a child cannot share one with its parent:
// the provider's doorbells and the kernel's objects belong to the process that opened it.
ibv_context* own_context(const rdma_cm_id& id);

}  // namespace crowfly::fabric::rdma
