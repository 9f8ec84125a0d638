#include "gateway/monitoring/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

namespace crowfly::gateway {
namespace {

using Devices = std::set<uint32_t>;

constexpr uint64_t kLeastWritableBytes = 1 << 20;
constexpr std::chrono::seconds kLongestSilence{5};

// Free space counts only as far as other devices have room for the rest of its segments.
class Capacity {
 public:
  Capacity(std::vector<DeviceStatus> devices, const layout::Scheme& scheme, uint64_t journal_reserve_bytes,
           uint64_t cached_bytes)
      : devices_(std::move(devices)),
        scheme_(scheme),
        journal_reserve_bytes_(journal_reserve_bytes),
        cached_bytes_(cached_bytes) {}

  uint64_t usable_bytes() const { return beyond_headroom(&DeviceStatus::all_bytes); }
  uint64_t writable_bytes() const { return beyond_headroom(&DeviceStatus::spare_bytes); }

  // For the devices that are down, or with none for the worst loss that the scheme survives.
  uint64_t rebuild_shortfall_bytes() const {
    if (scheme_.parity == 0) return 0;
    Devices down;
    std::map<std::string, Devices> jbofs;
    std::map<std::string, const DeviceStatus*> largest;
    for (const DeviceStatus& one : devices_) {
      if (one.draining) continue;
      if (!one.reachable) down.insert(one.id);
      jbofs[one.jbof].insert(one.id);
      const DeviceStatus*& of_jbof = largest[one.jbof];
      if (of_jbof == nullptr || one.all_bytes() > of_jbof->all_bytes()) of_jbof = &one;
    }
    if (!down.empty()) return shortfall_without(down);
    uint64_t worst = 0;
    for (const auto& [name, members] : jbofs) {
      worst = std::max(worst, shortfall_without({largest.at(name)->id}));
      if (scheme_.jbofs > 0) worst = std::max(worst, shortfall_without(members));
    }
    return worst;
  }

 private:
  template <class Room>
  layout::Pool pool_with(const Room& bytes_of, const Devices& lost = {}) const {
    std::vector<layout::Pool::Member> members;
    for (const DeviceStatus& one : devices_) {
      if (one.draining || lost.contains(one.id)) continue;
      members.push_back({layout::DeviceId{one.id}, one.jbof, std::invoke(bytes_of, one) / layout::kBlockBytes});
    }
    return layout::Pool(std::move(members));
  }

  // Segments narrow where devices are full, so it takes the best width.
  uint64_t holds(const layout::Pool& pool) const {
    uint64_t most = 0;
    for (auto data = static_cast<uint32_t>(pool.widest(scheme_)); data > 0; --data) {
      most = std::max(most, pool.usable_bytes({data, scheme_.parity, scheme_.jbofs}));
    }
    return most;
  }

  uint64_t beyond_headroom(uint64_t (DeviceStatus::*bytes_of)() const) const {
    return holds(pool_with([&](const DeviceStatus& one) {
      const uint64_t headroom =
          std::max(scheme_.parity > 0 ? one.all_bytes() / kHeadroomsPerDevice : 0, journal_reserve_bytes_);
      const uint64_t bytes = std::invoke(bytes_of, one);
      return bytes - std::min(bytes, headroom);
    }));
  }

  // It takes what is stored to be at full width. A rebuild leaves a tenth of each device free.
  uint64_t shortfall_without(const Devices& lost) const {
    const auto room = [](const DeviceStatus& one) {
      return one.all_bytes() - std::min(one.all_bytes(), one.quarantined_bytes + one.all_bytes() / 10);
    };
    const layout::Pool left = pool_with(room, lost);
    const auto width = static_cast<uint32_t>(pool_with(room).widest(scheme_));
    // It would wait for a replacement, however much space were free.
    if (width == 0 || left.widest(scheme_) < width) return 0;
    uint64_t live = 0;
    for (const DeviceStatus& one : devices_) live += one.live_bytes;
    live -= std::min(live, cached_bytes_);  // Caches give way to a rebuild.
    const uint64_t stored = live / (width + scheme_.parity) * width;
    return stored - std::min(stored, left.usable_bytes({width, scheme_.parity, scheme_.jbofs}));
  }

  const std::vector<DeviceStatus> devices_;
  const layout::Scheme scheme_;
  const uint64_t journal_reserve_bytes_;
  const uint64_t cached_bytes_;
};

}  // namespace

std::vector<PoolSpace> space_of_pools(const ClusterRecord& cluster, const ClusterStatus& status,
                                      const CachedByPool& cached, const std::set<PoolId>& refusing) {
  std::vector<PoolSpace> pools;
  for (const auto& [id, scheme] : cluster.pools) {
    const uint64_t cached_bytes = cached.contains(id) ? cached.at(id).object_bytes : 0;
    const Capacity capacity(within_pool(status, cluster.devices, id).devices, scheme,
                            id == kDefaultPool ? cluster.journal_reserve_blocks * layout::kBlockBytes : 0,
                            cached_bytes);
    const uint64_t writable = capacity.writable_bytes();
    pools.push_back({cluster.pool_names.at(id), capacity.usable_bytes(), writable,
                     writable < kLeastWritableBytes || refusing.contains(id), capacity.rebuild_shortfall_bytes(),
                     cached_bytes});
  }
  return pools;
}

std::vector<std::string> warnings(const ClusterStatus& status) {
  std::vector<std::string> found;
  const auto note = [&found](bool applies, std::string text) {
    if (applies) found.push_back(std::move(text));
  };
  const auto note_devices = [&](const char* state, bool (*is_so)(const DeviceStatus&)) {
    std::vector<uint32_t> ids;
    for (const DeviceStatus& device : status.devices) {
      if (is_so(device)) ids.push_back(device.id);
    }
    note(!ids.empty(), fmt::format("device{} {} {}", ids.size() == 1 ? "" : "s", fmt::join(ids, ", "), state));
  };
  note(!status.catalog_damage.empty(), "the catalog is damaged");
  note(status.repair.unreadable_blobs > 0, "objects are lost");
  const auto is_silent = [](const GatewayStatus& gateway) { return gateway.silent_for > kLongestSilence; };
  note(std::ranges::any_of(status.gateways, is_silent), "a gateway is down, or cannot write to the database");
  note(status.is_read_only(), "nothing can be stored");
  note_devices("down", [](const DeviceStatus& device) { return !device.reachable; });
  note_devices("unverified", [](const DeviceStatus& device) { return device.unverified; });
  note_devices("failing writes", [](const DeviceStatus& device) { return device.failing_writes; });
  note_devices("may drop Flush", [](const DeviceStatus& device) { return !device.flush_risk.empty(); });
  note_devices("slow", [](const DeviceStatus& device) { return device.slow; });
  note_devices("worn", [](const DeviceStatus& device) { return device.percent_worn >= 90U; });
  for (const PoolSpace& pool : status.pools) {
    const std::string name = status.pools.size() == 1 ? "the pool" : "the pool " + pool.name;
    note(pool.is_full, name + (pool.usable_bytes == 0 ? " has too few devices" : " refuses writes for lack of space"));
    note(!pool.is_full && pool.writable_bytes + pool.cached_bytes < pool.usable_bytes / 10, name + " is nearly full");
    note(pool.rebuild_shortfall_bytes > 0, name + " has no room for a rebuild");
  }
  note(!status.snapshot.trouble.empty(), "snapshots fail");
  const bool is_first_interval = status.snapshot.bytes == 0 && status.snapshot.every.count() > 0;
  note(status.objects > 0 && !status.snapshot.whole && !is_first_interval && !status.journal.on,
       "the catalog has no whole snapshot");
  note(!status.journal.trouble.empty(),
       status.journal.failing ? "the journal cannot be written" : "the journal needs a snapshot");
  note(!status.journal.key_trouble.empty(), "the master key would be lost with the data folder");
  note(!status.repair.trouble.empty(), "repair is held up");
  note(status.repair.waiting_blobs > 0, "objects wait for repair");
  note(status.repair.buckets_being_raised > 0, "redundancy is being raised");
  return found;
}

}  // namespace crowfly::gateway
