#pragma once

#include <functional>

#include "layout/lease.h"

namespace crowfly::gateway {

// What leases are timed by. Tests give their own.
using Clock = std::function<layout::Instant()>;

}  // namespace crowfly::gateway
