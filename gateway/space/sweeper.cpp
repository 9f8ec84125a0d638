#include "gateway/space/sweeper.h"

#include <spdlog/spdlog.h>

namespace crowfly::gateway {
namespace {

// So that a mass deletion holds up neither the other periodic tasks nor a shutdown.
constexpr int kBatchesPerSweep = 50;

}  // namespace

Sweeper::Sweeper(SpaceCatalog& space, ClusterCatalog& cluster, Clock clock, std::chrono::milliseconds lease,
                 std::chrono::milliseconds longest_lease)
    : space_(space),
      cluster_(cluster),
      clock_(std::move(clock)),
      lease_(lease),
      earlier_leases_end_(clock_() + longest_lease) {}

Task<> Sweeper::sweep() {
  // If the catalog is away, writers cannot renew either, and each gets a whole lease once it is back.
  const std::map<ReservationId, Sighting> seen_before = std::exchange(reservations_, {});
  const Survey survey = co_await space_.survey();
  const layout::Instant now = clock_();
  if (survey.last_ticket > last_ticket_) {
    tickets_.push_back({now, last_ticket_ = survey.last_ticket});
    reclaimed_by_ = std::max(earlier_leases_end_, now + lease_);
  }
  for (const auto& [id, renewals] : survey.reservations) {
    const auto seen = seen_before.find(id);
    const bool unchanged = seen != seen_before.end() && seen->second.number == renewals;
    reservations_[id] = {unchanged ? seen->second.at : now, renewals};
  }

  if (now < earlier_leases_end_) co_return;
  if (!lease_recorded_) co_await cluster_.set_longest_lease(lease_);
  lease_recorded_ = true;

  for (const auto& [id, seen] : reservations_) {
    if (now < seen.at + lease_) continue;
    const Survey::Reservation lapsed{id, seen.number};
    const bool ended = co_await space_.expire(lapsed);
    if (ended) spdlog::warn("reservation {} lapsed; any space that its writer could reach is quarantined", id.hex());
  }
  for (int batch = 0; batch < kBatchesPerSweep && !tickets_.empty() && now >= tickets_.front().at + lease_; ++batch) {
    const bool more = co_await space_.reclaim(tickets_.front().number);
    if (!more) tickets_.pop_front();
  }
  bool more = true;
  for (int batch = 0; batch < kBatchesPerSweep && more; ++batch) more = co_await space_.forget_old_records();
}

}  // namespace crowfly::gateway
