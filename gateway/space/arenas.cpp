#include "gateway/space/arenas.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

// A crash sends an arena to quarantine, and clients cannot use its space. So it is a small share of the device, and
// doubles up to that with use: a gateway that keeps crashing loses about as much as it wrote, not the whole pool.
constexpr uint64_t kFirstRefillBlocks = 16;
constexpr uint64_t kMaxRefillBlocks = (256 << 20) / layout::kBlockBytes;
constexpr uint64_t kArenasPerDevice = 32;
constexpr std::chrono::minutes kShunnedFor{1};

}  // namespace

Future<std::shared_ptr<engine::Channel>> open_channel(engine::Engine& engine, layout::DeviceId device) {
  Future<std::shared_ptr<engine::Channel>> future;
  engine.open_channel(device, [promise = future.promise()](auto channel, std::exception_ptr error) mutable {
    promise.outcome().return_value(std::move(channel));
    promise.deliver(std::move(error));
  });
  return future;
}

const std::shared_ptr<Arena>& Placement::arena_of(const layout::Extent& extent) const {
  return *std::ranges::find(arenas, extent.device, &Arena::device);
}

Arenas::Arenas(Catalog& catalog, engine::Engine& engine) : catalog_(catalog), engine_(engine) {
  learn_of(Loop::wait_for([&] { return catalog.cluster.cluster(); }));
}

void Arenas::learn_of(const ClusterRecord& cluster) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, scheme] : cluster.pools)
    pools_[id] = std::make_shared<const layout::Pool>(pool_of(cluster.devices, id));
  for (const DeviceRecord& device : cluster.devices) {
    slots_.try_emplace(device.id, Slot{device.id, std::min(kMaxRefillBlocks, device.blocks / kArenasPerDevice)});
  }
}

std::shared_ptr<const layout::Pool> Arenas::pool(PoolId id) {
  const std::lock_guard lock(mutex_);
  if (!pools_.contains(id)) throw Error(Code::service_unavailable, "The pool is new; try again.");
  return pools_.at(id);
}

Task<Placement> Arenas::place(const Demand& demand, uint64_t blob_offset, uint64_t bytes) {
  shortages_.admit(demand.pool, demand.claimant);
  const layout::Scheme& scheme = demand.scheme;
  const uint64_t failures = failures_;
  const std::set<layout::DeviceId> lost = lost_devices();
  const std::shared_ptr<const layout::Pool> members = pool(demand.pool);
  std::set<layout::DeviceId> down = dead_devices();
  std::exception_ptr trouble;
  {
    const std::lock_guard lock(mutex_);
    for (const layout::Pool::Member& member : members->ring()) {
      if (!lost.contains(member.id) || !slots_.at(member.id).down) continue;
      down.insert(member.id);
      trouble = slots_.at(member.id).down;
    }
  }
  if (members->widest(scheme, down) == 0) {
    if (scheme.parity > 0) throw too_few_devices(scheme, *members, down);
    down.clear();
  }
  // A device that is slow, or whose connection has only just broken, is used only if the write needs it or its room.
  const auto sound = members->avoiding(scheme, members->avoiding(scheme, down, lost), shunned_devices());
  const size_t rotation = rotation_++;
  for (bool is_choosy = true;; is_choosy = false) {
    layout::Placer placer(*members, scheme, members->avoiding(scheme, is_choosy ? sound : down, demand.shunned), bytes,
                          rotation, demand.is_encrypted);
    std::optional<Placement> placement = co_await try_placing(placer, blob_offset, demand.claimant, failures, trouble);
    if (placement) co_return std::move(*placement);
    // A refill may have waited for the journal to give up on a device that this has chosen.
    if (failures_ > failures) co_return co_await place(demand, blob_offset, bytes);
    if (!is_choosy || sound == down) break;
  }
  if (trouble) std::rethrow_exception(trouble);
  throw pool_is_full(bytes);
}

Task<std::optional<Placement>> Arenas::try_placing(layout::Placer& placer, uint64_t blob_offset, Claimant claimant,
                                                   uint64_t failures, std::exception_ptr& trouble) {
  Placement placement;
  std::vector<layout::Extent> offers;
  while (const auto device = placer.next_device()) {
    try {
      Offer offered = co_await offer(*device, placer.blocks_each(), claimant, failures);
      if (!offered.arena) continue;
      placer.take_offer(offers.emplace_back(offered.extent));
      placement.arenas.push_back(std::move(offered.arena));
    } catch (const std::runtime_error&) {
      trouble = std::current_exception();
    }
  }
  layout::Fit fit = failures_ > failures ? layout::Fit{.unused = std::move(offers)} : placer.fit(blob_offset);
  for (const layout::Extent& extent : fit.unused) put_back({extent, placement.arena_of(extent)});
  if (!fit.segment) co_return std::nullopt;
  placement.segment = std::move(*fit.segment);
  co_return placement;
}

Task<Arenas::Offer> Arenas::place_on(layout::DeviceId device, uint64_t blocks, Claimant claimant) {
  Offer offered = co_await offer(device, blocks, claimant);
  if (offered.arena && offered.extent.blocks < blocks) put_back(std::exchange(offered, {}));
  co_return offered;
}

Task<Arenas::Offer> Arenas::offer(layout::DeviceId device, uint64_t blocks, Claimant claimant, uint64_t failures) {
  std::unique_lock lock(mutex_);
  Slot& slot = slots_.at(device);
  while (slot.busy && failures_ <= failures) {
    Future<> turn;
    slot.waiters.push_back(turn.promise());
    lock.unlock();
    co_await turn;
    lock.lock();
    if (slot.down) std::rethrow_exception(slot.down);
  }
  if (failures_ > failures) co_return Offer();
  if (slot.arena && is_spent(*slot.arena)) set_aside(slot);
  const bool may_carve = claimant != Claimant::cache || slot.is_open_to_caches;
  if (slot.arena && may_carve && slot.free.lower_bound(blocks) != slot.free.end()) co_return carve(slot, blocks);

  slot.busy = true;
  const bool is_open = slot.arena != nullptr;
  lock.unlock();
  std::exception_ptr error;
  try {
    if (!is_open) co_await open(slot);
    co_await refill(slot, blocks, claimant);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  end_turn(slot);
  if (error) std::rethrow_exception(error);
  co_return carve(slot, blocks);
}

Task<> Arenas::open(Slot& slot) {
  auto arena = std::make_shared<Arena>();
  arena->resync_count = catalog_.cluster.resync_count();
  arena->most_blocks = slot.max_refill_blocks;
  try {
    arena->channel = co_await open_channel(engine_, slot.device);
  } catch (const engine::Error& error) {
    const std::lock_guard lock(mutex_);
    if (!slot.down) spdlog::warn("new objects will avoid {}", error.what());
    slot.down = std::current_exception();
    throw;
  }
  std::optional<protocol::Controller> controller;
  if (!arena->channel->controller().host_nqn.empty()) controller = arena->channel->controller();
  arena->id = co_await catalog_.space.open_arena(controller);
  const std::lock_guard lock(mutex_);
  slot.arena = std::move(arena);
  slot.refill_blocks = kFirstRefillBlocks;
  slot.lost = slot.has_taken_space = false;
  if (std::exchange(slot.down, nullptr)) spdlog::info("device {} is back", number(slot.device));
}

Task<> Arenas::refill(Slot& slot, uint64_t least_blocks, Claimant claimant) {
  std::vector<layout::Extent> extents;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [blocks, first] : std::exchange(slot.free, {})) extents.push_back({slot.device, first, blocks});
  }
  std::exception_ptr error;
  try {
    auto refilled = catalog_.space.refill_arena(slot.arena->id, slot.device, extents, least_blocks,
                                                std::max(least_blocks, slot.refill_blocks), claimant);
    extents = co_await refilled;
    slot.refill_blocks = std::min(2 * slot.refill_blocks, slot.max_refill_blocks);
  } catch (...) {
    error = std::current_exception();  // The old extents are still the arena's, or else it is spent.
  }
  const std::lock_guard lock(mutex_);
  slot.has_taken_space = true;
  slot.is_open_to_caches = claimant == Claimant::cache && !error;
  for (const layout::Extent& extent : extents) slot.free.emplace(extent.blocks, extent.first_block);
  if (error) std::rethrow_exception(error);
}

// The best fit, or else the longest that there is.
Arenas::Offer Arenas::carve(Slot& slot, uint64_t blocks) {
  if (slot.free.empty()) return {};
  auto found = slot.free.lower_bound(blocks);
  if (found == slot.free.end()) --found;
  const auto [length, first] = *found;
  slot.free.erase(found);
  if (length > blocks) slot.free.emplace(length - blocks, first + blocks);
  return {{slot.device, first, std::min(length, blocks)}, slot.arena};
}

void Arenas::put_back(const Offer& offer) {
  const std::lock_guard lock(mutex_);
  Slot& slot = slots_.at(offer.extent.device);
  if (slot.arena == offer.arena) slot.free.emplace(offer.extent.blocks, offer.extent.first_block);
}

void Arenas::set_aside(Slot& slot) {
  slot.lost = slot.arena->channel->broken();
  set_aside_.push_back(std::exchange(slot.arena, nullptr));
  slot.free.clear();
}

void Arenas::end_turn(Slot& slot) {
  slot.busy = false;
  for (auto& waiter : std::exchange(slot.waiters, {})) waiter.deliver();
}

Task<> Arenas::give_back(std::shared_ptr<Arena> arena, std::vector<layout::Extent> extents) {
  if (arena->in_doubt || extents.empty() || arena->resync_count != catalog_.cluster.resync_count()) co_return;
  try {
    co_await catalog_.space.free_from_arena(arena->id, std::move(extents));
  } catch (const Error& error) {
    // Every upload meets a catalog that is away or paused, which is logged once.
    spdlog::log(error.code() == Code::service_unavailable ? spdlog::level::debug : spdlog::level::warn,
                "an abandoned upload's space stays reserved until its arena can be closed: {}", error.what());
    arena->resync_count = UINT64_MAX;
  }
}

Task<> Arenas::give_back_spare(PoolId id) {
  const std::shared_ptr<const layout::Pool> members = pool(id);
  std::vector<std::pair<std::shared_ptr<Arena>, std::vector<layout::Extent>>> spare;
  {
    const std::lock_guard lock(mutex_);
    for (const layout::Pool::Member& member : members->ring()) {
      Slot& slot = slots_.at(member.id);
      if (slot.busy || slot.free.empty()) continue;
      auto& extents = spare.emplace_back(slot.arena, std::vector<layout::Extent>()).second;
      for (const auto& [blocks, first] : std::exchange(slot.free, {})) extents.push_back({slot.device, first, blocks});
    }
  }
  for (auto& held : spare) co_await give_back(held.first, std::move(held.second));
}

Task<> Arenas::sample_stalls() {
  std::set<layout::DeviceId> late;
  const auto sample = [&](Arena& arena) {
    arena.stall.sample();
    if (arena.stall.was_late()) late.insert(arena.device());
  };
  {
    const std::lock_guard lock(mutex_);
    for (const auto& arena : set_aside_) sample(*arena);
    for (const auto& [device, slot] : slots_) {
      if (slot.arena) sample(*slot.arena);
    }
  }
  if (!late.empty()) stall_listeners_.notify(late);
  co_return;
}

std::set<layout::DeviceId> Arenas::lost_devices() {
  std::set<layout::DeviceId> lost = dead_devices();
  const std::lock_guard lock(mutex_);
  for (const auto& [device, slot] : slots_) {
    if (slot.lost || slot.down || (slot.arena && slot.arena->channel->broken())) lost.insert(slot.device);
  }
  return lost;
}

std::set<layout::DeviceId> Arenas::unreachable_devices() {
  const std::lock_guard lock(mutex_);
  std::set<layout::DeviceId> unreachable;
  for (const auto& [device, slot] : slots_) {
    if (slot.down) unreachable.insert(device);
  }
  return unreachable;
}

void Arenas::note_unreachable(layout::DeviceId device) {
  const std::lock_guard lock(mutex_);
  if (const auto slot = slots_.find(device); slot != slots_.end() && !slot->second.arena) slot->second.lost = true;
}

void Arenas::note_failed_write(layout::DeviceId device) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  if (std::exchange(slots_.at(device).shunned_until, now + kShunnedFor) > now) return;
  ++failures_;
  spdlog::warn("device {} failed a write, so new objects will avoid it for a minute; if it goes on, drain it",
               number(device));
}

std::set<layout::DeviceId> Arenas::failing_devices() {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  std::set<layout::DeviceId> failing;
  for (const auto& [device, slot] : slots_) {
    if (slot.shunned_until > now) failing.insert(device);
  }
  return failing;
}

std::set<layout::DeviceId> Arenas::shunned_devices() {
  std::set<layout::DeviceId> shunned = failing_devices();
  shunned.merge(slow_devices());
  return shunned;
}

std::shared_ptr<Arena> Arenas::open_arena_on(layout::DeviceId device) {
  const std::lock_guard lock(mutex_);
  const auto slot = slots_.find(device);
  return slot == slots_.end() || !slot->second.arena || is_spent(*slot->second.arena) ? nullptr : slot->second.arena;
}

HealthMonitor::Channels Arenas::channels() {
  const std::lock_guard lock(mutex_);
  HealthMonitor::Channels channels;
  for (const auto& [device, slot] : slots_) {
    if (slot.arena && !slot.arena->channel->broken()) channels[device] = slot.arena->channel;
  }
  return channels;
}

bool Arenas::has_open(const ReservationId& arena) {
  const std::lock_guard lock(mutex_);
  const auto is_it = [&arena](const std::shared_ptr<Arena>& one) { return one && one->id == arena; };
  return std::ranges::any_of(set_aside_, is_it) ||
         std::ranges::any_of(slots_, [&](const auto& slot) { return is_it(slot.second.arena); });
}

Task<> Arenas::run_once() {
  const ClusterRecord cluster = co_await catalog_.cluster.cluster();
  learn_of(cluster);
  {
    const std::lock_guard lock(mutex_);
    for (auto& [device, slot] : slots_) {
      if (slot.busy || !slot.arena) continue;
      const auto record = std::ranges::find(cluster.devices, device, &DeviceRecord::id);
      const bool must_go = record == cluster.devices.end() || (record->is_draining && slot.has_taken_space);
      if (slot.arena->channel->is_outdone() && is_idle(slot)) slot.arena->channel->close();
      if (must_go || is_spent(*slot.arena)) set_aside(slot);
    }
  }
  co_await close_unused();
  // All at once, so that a JBOF which is down costs one timeout.
  std::vector<Future<>> openings;
  for (const DeviceRecord& record : cluster.devices) {
    Slot& slot = slots_.at(record.id);
    {
      const std::lock_guard lock(mutex_);
      if (slot.arena || std::exchange(slot.busy, true)) continue;
    }
    openings.push_back(start(reopen(slot)));
  }
  for (Future<>& opening : openings) co_await opening;
}

bool Arenas::is_idle(const Slot& slot) const {
  return slot.arena.use_count() == 1 &&
         std::ranges::none_of(set_aside_, [&](const auto& other) { return other->channel == slot.arena->channel; });
}

Task<> Arenas::reopen(Slot& slot) {
  try {
    co_await open(slot);
  } catch (const std::exception& error) {
    spdlog::debug("cannot open an arena: {}", error.what());
  }
  const std::lock_guard lock(mutex_);
  end_turn(slot);
}

Task<> Arenas::close_all() {
  {
    const std::lock_guard lock(mutex_);
    for (auto& [device, slot] : slots_) {
      if (slot.arena) set_aside(slot);
    }
  }
  co_await close_unused();
}

Task<> Arenas::close_unused() {
  std::vector<std::shared_ptr<Arena>> unused;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& arena : set_aside_) {
      if (arena.use_count() == 1) unused.push_back(arena);
    }
  }
  for (const auto& arena : unused) {
    if (arena->in_doubt) {
      spdlog::warn("a write to device {} has an unknown outcome, so its arena is quarantined", number(arena->device()));
    }
    const bool was_open = co_await catalog_.space.close_arena(arena->id, arena->in_doubt);
    // Another gateway put it in quarantine, where it stays for as long as this controller lives.
    if (!was_open) arena->channel->close();
    const std::lock_guard lock(mutex_);
    std::erase(set_aside_, arena);
  }
}

}  // namespace crowfly::gateway
