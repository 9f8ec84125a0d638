#pragma once

#include <cstdint>

namespace crowfly::engine {

// Whose bytes these are. A busy device is divided among tenants by their priorities, and a tenant's part among its
// members by theirs.
struct Share {
  uint64_t tenant = 0;
  uint64_t member = 0;  // The tenant itself, or one of its subtenants.
  uint32_t tenant_priority = 1;
  uint32_t member_priority = 1;
  // Alone on a connection, it still leaves the device to other hosts, as Engine::set_priority() would have it.
  bool yields = false;
};

}  // namespace crowfly::engine
