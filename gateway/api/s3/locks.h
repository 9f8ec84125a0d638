#pragma once

// Object lock in headers. Faults are thrown as Error.

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

Lock lock_in(const Fields& headers);
void add_lock(Fields& headers, const Lock& lock);

bool bypasses_governance(const Call& call);

}  // namespace crowfly::gateway::api
