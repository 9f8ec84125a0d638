// What redundancy each bucket is to have, and which devices give it.

#include <fmt/core.h>

#include <cmath>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/cluster/cluster_catalog.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::Scheme;

constexpr size_t kMaxBucketsDescribed = 1'000;

const sql::Select<Scheme(PoolId)> kSchemesInPool{{kBuckets}, "SELECT DISTINCT scheme FROM buckets WHERE pool = $1"};
const sql::Select<uint64_t(PoolId)> kBytesWithPoolsScheme{
    {kBuckets}, "SELECT sum(bytes) FROM buckets WHERE redundancy = '' AND cache_bytes = 0 AND pool = $1"};
const sql::Select<BucketRow(PoolId)> kBucketsWithOwnSetting{
    {kBuckets}, kBuckets.select() + " WHERE redundancy != '' AND pool = $1"};
const sql::Select<BucketRow(size_t)> kBucketsUnlikeCluster{
    {kBuckets}, kBuckets.select() + " WHERE redundancy != '' OR pool != 0 ORDER BY name LIMIT $1"};
const sql::Select<std::string(layout::DeviceId)> kStateInUse{
    {kExtents}, "SELECT state FROM extents WHERE device = $1 AND state != 'free' ORDER BY 1 LIMIT 1"};

Scheme scheme_for(const layout::Pool& pool, std::string_view setting, const std::string& whose) try {
  return pool.scheme_for(layout::Redundancy::parse(setting));
} catch (const std::invalid_argument& error) {
  throw Error(Code::invalid_request, fmt::format("The redundancy of {} cannot be had: {}.", whose, error.what()));
}

// For a bucket whose devices were abandoned: its setting can be changed only once the gateway has started.
Scheme scheme_or(const Scheme& before, const layout::Pool& pool, std::string_view setting) try {
  return pool.scheme_for(layout::Redundancy::parse(setting));
} catch (const std::invalid_argument&) {
  return before;
}

// A pool that is still short of devices takes no writes, rather than weaker ones.
Scheme scheme_of_own_pool(const layout::Pool& pool, std::string_view setting) {
  const auto [kind, asked] = layout::Redundancy::parse(setting);
  const Scheme least = kind == layout::Redundancy::Kind::survive ? Scheme{1, asked.jbofs, asked.jbofs} : asked;
  return pool.ring().empty() ? least : scheme_or(least, pool, setting);
}

// `auto` would settle for less, and draining would take protection from what is stored.
void require_present_schemes(sql::Transaction& db, PoolId id) {
  const layout::Pool pool = pool_of(steps::devices(db), id);
  for (const Scheme& scheme : db.rows(kSchemesInPool, id)) {
    if (pool.widest(scheme) > 0) continue;
    if (scheme.parity == 0) throw Error(Code::invalid_request, "No device would be left to take objects.");
    throw Error(
        Code::invalid_request,
        fmt::format(
            "The other devices cannot hold objects as safely as {} does. Add a device, or first lower the redundancy.",
            scheme.name()));
  }
}

struct Room {
  Room(sql::Transaction& db, PoolId pool) {
    const ClusterRecord cluster = steps::cluster(db);
    devices = within_pool(steps::usage(db), cluster.devices, pool).devices;
    usable = steps::usable_bytes(pool_of(cluster.devices, pool), cluster.pools.at(pool), cluster.pools.at(pool));
  }

  std::vector<DeviceStatus> devices;
  uint64_t usable = 0;
};

// A drain that ran out of room would stop all writes. Both measures err towards letting it try.
void require_room(sql::Transaction& db, PoolId pool, const Room& before) {
  steps::choose_schemes(db);
  const Room after(db, pool);
  const auto share = [](uint64_t part, uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  uint64_t live = 0;
  for (const DeviceStatus& device : after.devices) live += device.live_bytes;
  for (const BucketRow& cache : caches::every_cache(db)) {
    if (cache.bucket.pool == pool) live -= std::min(live, cache.usage().bytes);  // It gives way.
  }
  if (live == 0) return;
  const uint64_t room = Space::of(after.devices).all_bytes;
  // Fewer devices may mean narrower segments, which take more blocks. Buckets count shared blocks twice.
  const uint64_t usable = after.usable;
  const double by_objects = share(db.value(kBytesWithPoolsScheme, pool), usable);
  const double by_blocks = share(live, Space::of(before.devices).all_bytes) * share(before.usable, usable);
  const double fullness = std::max(share(live, room), std::min(by_objects, by_blocks));
  if (fullness <= 1) return;
  throw Error(
      Code::invalid_request,
      fmt::format("The other devices have no room: they would be {:.0f}% full. Add a device, or delete objects.",
                  std::ceil(100 * fullness)));
}

void require_empty(sql::Transaction& db, layout::DeviceId device) {
  const std::string state = db.value(kStateInUse, device);
  if (state.empty()) return;
  const char* remedy = "it is free a lease after the drain and the next snapshot; crowfly admin snapshot takes one";
  if (state == "quarantined") remedy = "crowfly admin quarantine says why, and admin release frees it";
  if (state == "live") {
    remedy = "crowfly admin status shows the drain, and admin lost names the objects that it cannot read";
  }
  throw Error(Code::invalid_request, fmt::format("Device {} still has {} space: {}.", number(device), state, remedy));
}

DeviceRow device_row(sql::Transaction& db, layout::DeviceId device) {
  if (const auto row = db.get(kDevices, device)) return *row;
  throw Error(Code::invalid_argument, fmt::format("There is no device {}.", number(device)));
}

Future<> change_schemes(Database& database, std::function<void(sql::Transaction&)> change) {
  const auto work = [change = std::move(change)](sql::Transaction& db) {
    change(db);
    steps::choose_schemes(db);
  };
  return database.write_ahead(work, Job::Kind::access);  // It may be what gives the journal its devices back.
}

}  // namespace

uint64_t steps::usable_bytes(const layout::Pool& pool, const Scheme& scheme, const Scheme& of_pool) {
  const uint64_t usable = pool.widest(scheme) == 0 ? 0 : pool.usable_bytes(scheme);
  return usable - (of_pool.parity > 0 ? usable / kHeadroomsPerDevice : 0);
}

void steps::choose_schemes(sql::Transaction& db) {
  const std::vector<DeviceRecord> devices = steps::devices(db);
  const ClusterRow cluster = db.at(kCluster);
  std::map<PoolId, std::pair<layout::Pool, Scheme>> pools;
  for (PoolRow& row : db.every(kPools)) {
    layout::Pool pool = pool_of(devices, row.id);
    if (row.id == kDefaultPool && pool.ring().empty()) {
      throw Error(Code::invalid_request, "No device would be left to take objects.");
    }
    row.scheme = row.id == kDefaultPool ? scheme_for(pool, cluster.redundancy, "the cluster")
                                        : scheme_of_own_pool(pool, cluster.redundancy);
    db.put(kPools, row);
    pools.try_emplace(row.id, std::move(pool), row.scheme);
  }
  if (const Scheme scheme = db.at(kPools, kDefaultPool).scheme; scheme != cluster.scheme) {
    db.update(kCluster, [&](ClusterRow& row) { row.scheme = scheme; });
    count_other_change(db);
  }
  for (BucketRow& row : db.every(kBuckets)) {
    const auto& [pool, common] = pools.at(row.bucket.pool);
    const Scheme before = row.bucket.scheme;
    row.bucket.scheme = row.redundancy.empty() ? common : scheme_or(before, pool, row.redundancy);
    if (row.bucket.scheme == before) continue;
    row.is_raised |= !before.survives_as_much_as(row.bucket.scheme);
    db.put(kBuckets, row);
  }
}

void steps::require_each_buckets_redundancy(sql::Transaction& db, PoolId pool) {
  const layout::Pool members = pool_of(devices(db), pool);
  for (const BucketRow& row : db.rows(kBucketsWithOwnSetting, pool)) {
    scheme_for(members, row.redundancy, "the bucket " + row.bucket.name);
  }
}

std::vector<RedundancyStatus> steps::describe_schemes(sql::Transaction& db) {
  const ClusterRecord record = cluster(db);
  const std::string of_cluster = db.at(kCluster).redundancy;
  std::vector<RedundancyStatus> all;
  const auto describe = [&](const std::string& bucket, const std::string& setting, const Scheme& scheme, PoolId id) {
    const layout::Pool pool = pool_of(record.devices, id);
    all.push_back({bucket, setting.empty() ? of_cluster : setting, scheme.name(), scheme.parity, scheme.jbofs,
                   pool.takes_writes_with_a_jbof_down(scheme), usable_bytes(pool, scheme, record.pools.at(id))});
  };
  describe("", "", record.scheme, kDefaultPool);
  for (const BucketRow& row : db.rows(kBucketsUnlikeCluster, kMaxBucketsDescribed)) {
    describe(row.bucket.name, row.redundancy, row.bucket.scheme, row.bucket.pool);
  }
  return all;
}

Future<> ClusterCatalog::set_redundancy(layout::Redundancy redundancy) {
  return change_schemes(database_, [=](sql::Transaction& db) {
    db.update(kCluster, [&](ClusterRow& cluster) { cluster.redundancy = redundancy.text(); });
  });
}

Future<> ClusterCatalog::set_bucket_redundancy(BucketName bucket, std::optional<layout::Redundancy> redundancy) {
  return change_schemes(database_, [bucket = std::move(bucket), redundancy](sql::Transaction& db) {
    BucketRow row = steps::bucket_row(db, bucket);
    row.redundancy = redundancy ? redundancy->text() : "";
    if (redundancy) scheme_for(pool_of(steps::devices(db), row.bucket.pool), row.redundancy, "the bucket " + bucket);
    db.put(kBuckets, row);
    steps::count_other_change(db);
  });
}

Future<> ClusterCatalog::set_draining(layout::DeviceId device, bool is_draining, bool must_fit) {
  return change_schemes(database_, [=](sql::Transaction& db) {
    DeviceRow row = device_row(db, device);
    const PoolId pool = row.device.pool;
    const Room before(db, pool);
    if (!is_draining && row.device.paths.empty()) {
      throw Error(Code::invalid_request,
                  fmt::format("Device {} was abandoned; first start the gateway with its URL.", number(device)));
    }
    if (std::exchange(row.device.is_draining, is_draining) != is_draining) steps::count_other_change(db);
    db.put(kDevices, row);
    if (!is_draining) return;
    steps::require_each_buckets_redundancy(db, pool);
    require_present_schemes(db, pool);
    if (must_fit) require_room(db, pool, before);
  });
}

Future<> ClusterCatalog::forget_device(layout::DeviceId device) {
  const auto forget = [=](sql::Transaction& db) {
    const DeviceRecord record = device_row(db, device).device;
    if (!record.is_draining) {
      throw Error(Code::invalid_request, fmt::format("Device {} is in use: drain it first.", number(device)));
    }
    require_empty(db, device);
    steps::remember_paths(db, record, {});
    db.erase(kDevices, device);
    db.put(kForgottenDevices, device);
    db.erase_under(kExtents, device);
    db.erase_under(kReclaimed, device);
    steps::count_other_change(db);
    steps::choose_schemes(db);
  };
  return database_.write(forget, Job::Kind::access);
}

Future<> ClusterCatalog::add_device(DeviceRecord device, std::optional<DeviceRecord> replaced) {
  return change_schemes(database_, [device = std::move(device), replaced = std::move(replaced)](sql::Transaction& db) {
    steps::record_device(db, device);
    if (replaced && db.get(kDevices, replaced->id)) steps::record_device(db, *replaced);
  });
}

Future<> ClusterCatalog::set_filling(layout::DeviceId device, bool is_filling) {
  return database_.write([=](sql::Transaction& db) {
    DeviceRow row = device_row(db, device);
    row.device.is_filling = is_filling;
    db.put(kDevices, row);
  });
}

}  // namespace crowfly::gateway
