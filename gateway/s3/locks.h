#pragma once

// Object lock in headers. Faults are thrown as Error.

#include "gateway/s3/call.h"

namespace crowfly::gateway::s3 {

Lock lock_in(const Fields& headers);
void add_lock(Fields& headers, const Lock& lock);

bool bypasses_governance(const Call& call);

}  // namespace crowfly::gateway::s3
