#include "gateway/cluster/membership.h"

#include <spdlog/spdlog.h>

#include "platform/async/loop.h"

namespace crowfly::gateway {

using namespace std::chrono_literals;

Membership::LabelLock::LabelLock(Membership& membership, std::chrono::milliseconds timeout)
    : catalog_(membership.catalog_.cluster), lock_(membership.labels_) {
  const layout::Instant deadline = membership.clock_() + timeout;
  for (int tries = 1; !Loop::wait_for([&] { return catalog_.take_labels(); }); ++tries) {
    if (tries == 50) spdlog::info("waiting for another gateway, which is starting or writing the devices' labels");
    if (membership.clock_() > deadline)
      throw Error(Code::service_unavailable, "another gateway is starting, or writing the devices' labels; try again");
    std::this_thread::sleep_for(100ms);
  }
}

// Nothing waits for the heartbeat, since a later one does the same if it fails.
Membership::LabelLock::~LabelLock() { std::ignore = catalog_.beat({.frees_labels = true}, /*may_rejoin=*/false); }

Membership::Membership(Catalog& catalog, const std::string& name, Clock clock, std::chrono::milliseconds lease)
    : catalog_(catalog),
      clock_(std::move(clock)),
      silence_(std::max(lease, kLeastSilence)),
      crew_(Loop::wait_for([&] { return catalog.cluster.join(name, CROWFLY_VERSION); }).crew) {
  heartbeats_.emplace("telling the other gateways that this one lives",
                      std::min<std::chrono::milliseconds>(lease / 4, 1s), [this] { return beat(); });
}

Membership::~Membership() {
  heartbeats_.reset();
  if (!catalog_.reason_to_stop().empty()) return;
  try {
    Loop::wait_for([&] { return catalog_.cluster.leave(); });
  } catch (const std::exception& error) {
    spdlog::warn("the other gateways will find out by themselves that this one has stopped: {}", error.what());
  }
}

std::optional<uint64_t> Membership::agree(Terms terms) {
  return once_others_are_heard([&] { return Loop::wait_for([&] { return catalog_.cluster.agree(terms); }); });
}

// After an outage of the database every gateway has been silent, so each gives the others as long again to speak.
Task<> Membership::beat() {
  if (clock_() - last_beat_ > silence_ / 2) beating_since_ = clock_();
  Heartbeat heartbeat{clock_() - beating_since_ >= silence_ ? silence_ : 0ms};
  heartbeat.lost_devices = lost_devices_;
  std::unique_lock labels(labels_, std::try_to_lock);
  heartbeat.frees_labels = labels.owns_lock();
  auto beaten = catalog_.cluster.beat(heartbeat, has_started_);
  labels = {};  // Writes are made in order, so whoever takes it next does so after this.

  const layout::Instant sent_at = clock_();
  const Standing standing = co_await beaten;
  last_beat_ = sent_at;
  if (standing.was_expelled) spdlog::warn("this gateway was expelled for its silence, and has joined again");
  for (const std::string& name : standing.expelled)
    spdlog::warn("expelled the gateway {}, which has fallen silent; its arenas are quarantined", name);
  if (standing.crew.is_led_here() && !leads())
    spdlog::info("this gateway now runs repair, lifecycle rules and snapshots");
  crew_ = standing.crew;
}

}  // namespace crowfly::gateway
