#include "sdk/client/s3/endpoint_selector.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <tuple>
#include <utility>

namespace crowfly::client {
namespace {

constexpr std::chrono::seconds kAvoidedFor{30};
// Longer, since finding that it still hangs costs a timeout.
constexpr std::chrono::seconds kAvoidedAfterSlowFailureFor{300};

std::vector<size_t> shuffled_indexes(size_t count) {
  std::vector<size_t> indexes(count);
  std::iota(indexes.begin(), indexes.end(), 0);
  if (count > 1) std::ranges::shuffle(indexes, std::mt19937(std::random_device{}()));
  return indexes;
}

}  // namespace

EndpointSelector::EndpointSelector(std::vector<Endpoint> endpoints, const Clock& clock, Diagnostics& diagnostics)
    : endpoints_(std::move(endpoints)),
      order_(shuffled_indexes(endpoints_.size())),
      clock_(clock),
      diagnostics_(diagnostics),
      standings_(endpoints_.size()),
      current_(order_.front()) {}

size_t EndpointSelector::choose(const std::vector<bool>& candidates) const {
  const std::lock_guard lock(mutex_);
  const layout::Instant now = clock_.now();
  return std::ranges::min(order_, {}, [&](size_t index) {
    return std::tuple(!candidates[index], std::max(now, standings_[index].avoided_until), index != current_);
  });
}

const Endpoint& EndpointSelector::preferred() const { return endpoints_[choose(std::vector(endpoints_.size(), true))]; }

bool EndpointSelector::is_costly(size_t index) const {
  const std::lock_guard lock(mutex_);
  return standings_[index].was_slow && clock_.now() < standings_[index].avoided_until;
}

void EndpointSelector::note_answer(size_t index) {
  std::unique_lock lock(mutex_);
  standings_[index] = {};
  if (standings_[current_].avoided_until == layout::Instant{}) return;
  const size_t left = std::exchange(current_, index);
  lock.unlock();
  diagnostics_.log(LogLevel::info,
                   "using " + endpoints_[index].url() + ", since " + endpoints_[left].url() + " failed");
}

void EndpointSelector::note_failure(size_t index, bool was_slow) {
  const std::lock_guard lock(mutex_);
  standings_[index] = {clock_.now() + (was_slow ? kAvoidedAfterSlowFailureFor : kAvoidedFor), was_slow};
}

}  // namespace crowfly::client
