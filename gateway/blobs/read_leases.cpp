#include "gateway/blobs/read_leases.h"

#include "sdk/engine/error.h"

namespace crowfly::gateway {

bool ReadLeases::is_current(const LeasedLayout& leased) const {
  return layout::Lease{leased.leased_at, lease_}.holds(now());
}

Task<> ReadLeases::hold(LeasedLayout& leased) {
  const layout::Instant asked_at = now();
  auto held = catalog_.hold(leased.resolved.layout.blobs());
  co_await held;
  leased.leased_at = asked_at;
}

// The lease comes before any error: blocks that were reused are no sign of damage.
Task<> ReadLeases::settle(LeasedLayout& leased, Future<> read) {
  std::exception_ptr error;
  try {
    co_await read;
  } catch (const engine::Error&) {
    error = std::current_exception();
  }
  if (!is_current(leased)) co_await hold(leased);
  if (error) std::rethrow_exception(error);
}

void ReadLeases::keep(const std::shared_ptr<LeasedLayout>& leased) {
  const std::lock_guard lock(mutex_);
  kept_.push_back(leased);
}

Task<> ReadLeases::hold_kept() {
  struct Asked {
    std::shared_ptr<LeasedLayout> leased;
    Future<> held;
  };
  const layout::Instant asked_at = now();
  std::vector<Asked> asked;  // All at once, so that they share a commit.
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(kept_, [&](const std::weak_ptr<LeasedLayout>& kept) {
      const auto leased = kept.lock();
      if (leased && layout::Lease{leased->leased_at, lease_}.due_for_renewal(asked_at)) {
        asked.push_back({leased, catalog_.hold(leased->resolved.layout.blobs())});
      }
      return !leased;
    });
  }
  for (Asked& one : asked) {
    try {
      co_await one.held;
      one.leased->leased_at = asked_at;
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;  // Its reader finds out when its lease ends.
    }
  }
}

}  // namespace crowfly::gateway
