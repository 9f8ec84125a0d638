#include "gateway/store/read_leases.h"

#include "sdk/engine/error.h"

namespace crowfly::gateway {

bool ReadLeases::is_current(const Snapshot& snapshot) const {
  return layout::Lease{snapshot.leased_at, lease_}.holds(now());
}

Task<> ReadLeases::hold(Snapshot& snapshot) {
  const layout::Instant asked_at = now();
  auto held = catalog_.hold(snapshot.resolved.layout.blobs());
  co_await held;
  snapshot.leased_at = asked_at;
}

// The lease comes before any error: blocks that were reused are no sign of damage.
Task<> ReadLeases::settle(Snapshot& snapshot, Future<> read) {
  std::exception_ptr error;
  try {
    co_await read;
  } catch (const engine::Error&) {
    error = std::current_exception();
  }
  if (!is_current(snapshot)) co_await hold(snapshot);
  if (error) std::rethrow_exception(error);
}

void ReadLeases::keep(const std::shared_ptr<Snapshot>& snapshot) {
  const std::lock_guard lock(mutex_);
  kept_.push_back(snapshot);
}

Task<> ReadLeases::hold_kept() {
  struct Asked {
    std::shared_ptr<Snapshot> snapshot;
    Future<> held;
  };
  const layout::Instant asked_at = now();
  std::vector<Asked> asked;  // All at once, so that they share a commit.
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(kept_, [&](const std::weak_ptr<Snapshot>& kept) {
      const auto snapshot = kept.lock();
      if (snapshot && layout::Lease{snapshot->leased_at, lease_}.due_for_renewal(asked_at)) {
        asked.push_back({snapshot, catalog_.hold(snapshot->resolved.layout.blobs())});
      }
      return !snapshot;
    });
  }
  for (Asked& one : asked) {
    try {
      co_await one.held;
      one.snapshot->leased_at = asked_at;
    } catch (const Error& error) {
      if (error.code() != Code::layout_expired) throw;  // Its reader finds out when its lease ends.
    }
  }
}

}  // namespace crowfly::gateway
