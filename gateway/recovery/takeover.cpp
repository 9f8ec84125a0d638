#include "gateway/recovery/takeover.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>

#include "gateway/recovery/seal.h"
#include "gateway/recovery/term_lease.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::seconds kHurriedTimeout{2};

bool is_known(const std::optional<SealedAnchor>& anchor, const Position& position) {
  return !anchor || (anchor->term <= position.last.term && anchor->version <= position.anchor.version);
}

// Whether a gateway may be running on another copy. A copy of a running gateway's catalog looks like a crashed one's.
bool may_have_rival(const PoolReader& pool, const Position& position) {
  if (pool.highest_term() == 0) return false;
  return pool.highest_term() > position.last.term || position.is_restored || position.may_lack_commits ||
         position.lacks_commits || position.anchor.logs.empty() ||
         std::ranges::count(position.anchor.logs, 0, &JournalLog::closed_at) > 0;
}

}  // namespace

void Takeover::start(Catalog& catalog, bool wants_journal) {
  remedy_if_stale_ = catalog.remedy_if_stale();
  const Position position = Loop::wait_for([&] { return catalog.journal.position(); });
  catalog.journal.set_reader(std::bind_front(&Takeover::read, this));
  if (!wants_journal && position.last.term == 0) return;
  if (options_.is_sole_catalog)
    spdlog::warn("--sole-catalog: one device is taken as proof that no other copy is in use");
  const auto keep = [this](std::shared_ptr<PoolReader> pool) {
    const std::lock_guard lock(mutex_);
    at_start_ = std::move(pool);
  };
  keep(std::make_shared<PoolReader>(connect(position.anchor, /*must_hurry=*/false)));
  Loop::wait_for([&] { return catalog.journal.take_over(); });
  keep(nullptr);
  if (must_wait_) std::this_thread::sleep_for(TermLease::kDuration);
}

PoolReader Takeover::connect(const Anchor& anchor, bool must_hurry) const {
  fabric::ConnectOptions connect = options_.connect;
  if (must_hurry) connect.connect_timeout = connect.command_timeout = kHurriedTimeout;
  PoolReader pool(anchor.cluster, connect);
  pool.reach(options_.targets);
  pool.reach(anchor);
  return pool;
}

// Gives why it may lack records, if it may. Throws StaleCatalog if it surely does.
std::string Takeover::catch_up(PoolReader& pool, const Position& position, JournalTail& tail, Anchor& anchor) {
  const auto stale = [this](const std::string& cause) {
    return StaleCatalog(fmt::format("the catalog is stale: {}. {}", cause, remedy_if_stale_));
  };
  const bool has_new_anchor = !is_known(pool.newest_anchor(), position);
  try {
    const auto keys = [this](const SealedAnchor& sealed) { return keys_at_hand(options_.keys, sealed.sealed_keys); };
    if (has_new_anchor) anchor = pool.open_newest_anchor(keys).value();
  } catch (const BrokenSeal& error) {
    throw stale(fmt::format("the devices have a later anchor, which {}", error.what()));
  }
  const bool is_epoch_behind = pool.highest_epoch() > position.epoch;
  if (anchor.term == 0) {
    if (position.lacks_commits) throw stale("its database has lost commits, and it had no journal");
    if (!is_epoch_behind) return "";
    throw stale(
        fmt::format("it is at epoch {}, but a device is labelled with epoch {}", position.epoch, pool.highest_epoch()));
  }

  const bool is_forked = std::ranges::any_of(pool.devices(), [&anchor](const auto& entry) {
    return entry.second.anchor && anchor.ancestry.is_foreign(entry.second.anchor->age());
  });
  if (is_forked) throw StaleCatalog(kForked);
  // Or an old machine that came back would take the devices from its replacement.
  if (anchor.ancestry.restored_in > position.last.term && !position.is_restored)
    throw stale("another has been restored in its place");

  tail.read(pool, anchor);
  // An append of less than full strength is synced in the catalog too, so only another copy of that can lack one.
  // A last record that was not committed is no sign of one.
  const bool is_copy =
      has_new_anchor || position.lacks_commits || (!position.may_lack_commits && (tail.size() > 1 || is_epoch_behind));
  if (is_copy || position.may_lack_commits || tail.size() > 0 || !tail.is_whole()) {
    std::string doubt = why_too_few(pool, anchor, is_copy ? anchor.least : anchor.full);
    if (!doubt.empty()) return doubt;
  }
  if (!tail.is_whole()) throw stale("the journal does not lead from its last record to the newest");
  return "";
}

void Takeover::require_quorum(const PoolReader& pool, const Anchor& newest, bool has_rival) const {
  if (newest.term == 0 || options_.is_sole_catalog) return;
  std::set<layout::DeviceId> devices = pool.ids();
  devices.insert(options_.abandoned.begin(), options_.abandoned.end());
  std::set<layout::DeviceId> behind;
  for (const auto& [id, device] : pool.devices()) {
    if (device.label.epoch < pool.highest_epoch()) behind.insert(id);
  }
  if (newest.may_take_over(devices, behind, has_rival)) return;
  std::vector<uint32_t> missing;
  for (const layout::DeviceId device : newest.log_devices()) {
    if (!devices.contains(device)) missing.push_back(number(device));
  }
  const std::string cause = pool.failures().empty() ? "no target has its label" : pool.failures().front();
  throw std::runtime_error(no_quorum(fmt::format("missing: device {}; {}", fmt::join(missing, ", device "), cause)) +
                           ". Name one that is gone for good with --abandon-device");
}

Handover Takeover::read(const Position& position) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<PoolReader> pool = at_start_;
  lock.unlock();
  const bool accepts_loss = pool && options_.accepts_loss;
  if (pool) {
    // Another gateway may have labelled devices, or added some, since this one connected.
    pool->look_again();
    pool->reach(position.anchor);
  } else {
    pool = std::make_shared<PoolReader>(connect(position.anchor, /*must_hurry=*/true));
  }

  const auto tail = std::make_shared<JournalTail>(position, options_.scratch);
  Handover handover{.next = [tail] { return tail->next(); }, .newest = position.anchor};
  const auto find_loss = [&]() -> std::string {
    std::string doubt;
    try {
      doubt = catch_up(*pool, position, *tail, handover.newest);
    } catch (const StaleCatalog& stale) {
      if (!accepts_loss) throw;
      return stale.what();
    }
    if (doubt.empty() || (accepts_loss && !pool->devices().empty())) return doubt;
    throw std::runtime_error(fmt::format(
        "the catalog may be behind, and {}. Bring more of them back, or pass --accept-loss to go on without", doubt));
  };
  // First without the fence, so that a catalog which will be refused displaces no gateway.
  const bool has_loss = !find_loss().empty();
  const bool has_rival = may_have_rival(*pool, position);
  if (!accepts_loss) require_quorum(*pool, handover.newest, has_rival);
  handover.term = new_term(std::max(pool->highest_term(), position.last.term));
  if (!has_loss) pool->leave_out_all_but(handover.newest);
  pool->raise_fences(handover.term);
  if (const std::string loss = find_loss(); !loss.empty()) {
    spdlog::warn("accepting that changes may be lost, since {}", loss);
    handover.loss = restoration_from(*pool, options_.targets);
  } else if (handover.newest.term != 0) {
    handover.epoch = pool->highest_epoch();
  }
  if (!accepts_loss) require_quorum(*pool, handover.newest, has_rival);  // A device may have failed meanwhile.
  if (!handover.loss && !handover.newest.devices.empty() &&
      !handover.newest.meet_all(pool->ids(), handover.newest.least)) {
    const Ancestry::Age known{std::max(position.last.term, handover.newest.term),
                              std::max(position.anchor.version, handover.newest.version)};
    handover.gap = {known, handover.term};
  }
  if (const auto newest = pool->newest_anchor())
    handover.newest.version = std::max(handover.newest.version, newest->version);

  // Until a rival's lease has run out. Where the last term is likely a colleague's, only this gateway waits.
  must_wait_ = has_rival && position.is_on_same_server;
  if (has_rival && !must_wait_) std::this_thread::sleep_for(TermLease::kDuration);

  lock.lock();
  term_ = handover.term;
  fenced_ = pool->ids();
  is_new_ = true;
  return handover;
}

bool Takeover::has_just_fenced(layout::DeviceId device, uint64_t term) const {
  const std::lock_guard lock(mutex_);
  return is_new_ && term == term_ && fenced_.contains(device);
}

}  // namespace crowfly::gateway
