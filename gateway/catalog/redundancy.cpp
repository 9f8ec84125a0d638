// What redundancy each bucket is to have, and which devices give it.

#include <fmt/core.h>

#include <cmath>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using layout::Scheme;

constexpr size_t kMaxBucketsDescribed = 1'000;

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
void require_present_schemes(sql::Connection& db, PoolId id) {
  const layout::Pool pool = pool_of(steps::devices(db), id);
  for (auto row = db.query("SELECT DISTINCT scheme FROM buckets WHERE pool = ?", id); row.next();) {
    const Scheme scheme = decode_scheme(row.view(0));
    if (pool.widest(scheme) > 0) continue;
    if (scheme.parity == 0) throw Error(Code::invalid_request, "No device would be left to take objects.");
    throw Error(
        Code::invalid_request,
        fmt::format(
            "The other devices cannot hold objects as safely as {} does. Add a device, or first lower the redundancy.",
            scheme.name()));
  }
}

uint64_t usable_bytes(const layout::Pool& pool, const Scheme& scheme, const Scheme& of_pool) {
  const uint64_t usable = pool.widest(scheme) == 0 ? 0 : pool.usable_bytes(scheme);
  return usable - (of_pool.parity > 0 ? usable / kHeadroomsPerDevice : 0);
}

struct Room {
  Room(sql::Connection& db, PoolId pool) {
    const ClusterRecord cluster = steps::cluster(db);
    devices = within_pool(steps::usage(db), cluster.devices, pool).devices;
    usable = usable_bytes(pool_of(cluster.devices, pool), cluster.pools.at(pool), cluster.pools.at(pool));
  }

  std::vector<DeviceStatus> devices;
  uint64_t usable = 0;
};

// A drain that ran out of room would stop all writes. Both measures err towards letting it try.
void require_room(sql::Connection& db, PoolId pool, const Room& before) {
  steps::choose_schemes(db);
  const Room after(db, pool);
  const auto share = [](uint64_t part, uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  uint64_t live = 0;
  for (const DeviceStatus& device : after.devices) live += device.live_bytes;
  if (live == 0) return;
  const uint64_t room = Space::of(after.devices).all_bytes;
  // Fewer devices may mean narrower segments, which take more blocks. Buckets count shared blocks twice.
  const uint64_t usable = after.usable;
  const double by_objects =
      share(db.number("SELECT sum(bytes) FROM buckets WHERE redundancy = '' AND pool = ?", pool), usable);
  const double by_blocks = share(live, Space::of(before.devices).all_bytes) * share(before.usable, usable);
  const double fullness = std::max(share(live, room), std::min(by_objects, by_blocks));
  if (fullness <= 1) return;
  throw Error(
      Code::invalid_request,
      fmt::format("The other devices have no room: they would be {:.0f}% full. Add a device, or delete objects.",
                  std::ceil(100 * fullness)));
}

void require_empty(sql::Connection& db, layout::DeviceId device) {
  auto row = db.query("SELECT state FROM extents WHERE device = ? AND state != 'free' ORDER BY 1 LIMIT 1", device);
  if (!row.next()) return;
  const char* remedy = "it is free a lease after the drain and the next snapshot; crowfly admin snapshot takes one";
  if (row.view(0) == "quarantined") remedy = "crowfly admin quarantine says why, and admin release frees it";
  if (row.view(0) == "live") {
    remedy = "crowfly admin status shows the drain, and admin lost names the objects that it cannot read";
  }
  throw Error(Code::invalid_request,
              fmt::format("Device {} still has {} space: {}.", number(device), row.view(0), remedy));
}

Error no_such_device(layout::DeviceId device) {
  return {Code::invalid_argument, fmt::format("There is no device {}.", number(device))};
}

}  // namespace

void steps::choose_schemes(sql::Connection& db) {
  const std::vector<DeviceRecord> devices = steps::devices(db);
  std::map<PoolId, std::pair<layout::Pool, Scheme>> pools;
  for (auto row = db.query("SELECT pools.id, redundancy FROM pools, cluster"); row.next();) {
    const auto id = row.number<PoolId>(0);
    layout::Pool pool = pool_of(devices, id);
    if (id == kDefaultPool && pool.ring().empty())
      throw Error(Code::invalid_request, "No device would be left to take objects.");
    const Scheme scheme =
        id == kDefaultPool ? scheme_for(pool, row.view(1), "the cluster") : scheme_of_own_pool(pool, row.view(1));
    pools.try_emplace(id, std::move(pool), scheme);
  }
  for (const auto& [id, pool] : pools)
    db.run("UPDATE pools SET scheme = ? WHERE id = ?", sql::Bytes{encode_scheme(pool.second)}, id);
  db.run("UPDATE cluster SET scheme = (SELECT scheme FROM pools WHERE id = 0)");
  for (auto row = db.query("SELECT id, redundancy, scheme, pool FROM buckets"); row.next();) {
    const auto& [pool, common] = pools.at(row.number<PoolId>(3));
    const Scheme before = decode_scheme(row.view(2));
    const Scheme scheme = row.view(1).empty() ? common : scheme_or(before, pool, row.view(1));
    if (scheme == before) continue;
    db.run("UPDATE buckets SET scheme = ?, raised = max(raised, ?) WHERE id = ?", sql::Bytes{encode_scheme(scheme)},
           !before.survives_as_much_as(scheme), row.number(0));
  }
}

void steps::require_each_buckets_redundancy(sql::Connection& db, PoolId pool) {
  const layout::Pool members = pool_of(devices(db), pool);
  for (auto row = db.query("SELECT name, redundancy FROM buckets WHERE redundancy != '' AND pool = ?", pool);
       row.next();) {
    scheme_for(members, row.view(1), "the bucket " + row.string(0));
  }
}

std::vector<RedundancyStatus> steps::describe_schemes(sql::Connection& db) {
  const ClusterRecord record = cluster(db);
  std::vector<RedundancyStatus> all;
  for (auto row = db.query("SELECT '', redundancy, scheme, 0 FROM cluster UNION ALL "
                           "SELECT name, iif(b.redundancy = '', c.redundancy, b.redundancy), b.scheme, pool "
                           "FROM buckets b, cluster c WHERE b.redundancy != '' OR pool != 0 ORDER BY 1 LIMIT ?",
                           1 + kMaxBucketsDescribed);
       row.next();) {
    const Scheme scheme = decode_scheme(row.view(2));
    const layout::Pool pool = pool_of(record.devices, row.number<PoolId>(3));
    all.push_back({row.string(0), row.string(1), scheme.name(), scheme.parity, scheme.jbofs,
                   pool.takes_writes_with_a_jbof_down(scheme),
                   usable_bytes(pool, scheme, record.pools.at(row.number<PoolId>(3)))});
  }
  return all;
}

Future<> ClusterCatalog::change_schemes(std::function<void(sql::Connection&)> change) {
  return database_.write(
      [change = std::move(change)](sql::Connection& db) {
        change(db);
        steps::choose_schemes(db);
      },
      Job::Kind::access);
}

Future<> ClusterCatalog::set_redundancy(layout::Redundancy redundancy) {
  return change_schemes([=](sql::Connection& db) { db.run("UPDATE cluster SET redundancy = ?", redundancy.text()); });
}

Future<> ClusterCatalog::set_bucket_redundancy(BucketName bucket, std::optional<layout::Redundancy> redundancy) {
  return change_schemes([bucket = std::move(bucket), redundancy](sql::Connection& db) {
    db.run("UPDATE buckets SET redundancy = ? WHERE id = ?", redundancy ? redundancy->text() : "",
           steps::bucket_id(db, bucket));
    const PoolId pool = steps::find_bucket(db, bucket).pool;
    if (redundancy) scheme_for(pool_of(steps::devices(db), pool), redundancy->text(), "the bucket " + bucket);
  });
}

Future<> ClusterCatalog::set_draining(layout::DeviceId device, bool is_draining, bool must_fit) {
  return change_schemes([=](sql::Connection& db) {
    const auto pool = static_cast<PoolId>(db.number("SELECT pool FROM devices WHERE id = ?", device));
    const Room before(db, pool);
    if (!is_draining && db.number("SELECT paths = '' FROM devices WHERE id = ?", device) != 0) {
      throw Error(Code::invalid_request,
                  fmt::format("Device {} was abandoned; first start the gateway with its URL.", number(device)));
    }
    if (db.change("UPDATE devices SET draining = ? WHERE id = ?", is_draining, device) == 0)
      throw no_such_device(device);
    if (!is_draining) return;
    steps::require_each_buckets_redundancy(db, pool);
    require_present_schemes(db, pool);
    if (must_fit) require_room(db, pool, before);
  });
}

Future<> ClusterCatalog::forget_device(layout::DeviceId device) {
  return change_schemes([=](sql::Connection& db) {
    if (db.number("SELECT draining = 0 FROM devices WHERE id = ?", device) != 0) {
      throw Error(Code::invalid_request, fmt::format("Device {} is in use: drain it first.", number(device)));
    }
    require_empty(db, device);
    steps::remember_paths(db, device, {});
    if (db.change("DELETE FROM devices WHERE id = ?", device) == 0) throw no_such_device(device);
    db.run("INSERT INTO forgotten_devices (id) VALUES (?) ON CONFLICT DO NOTHING", device);
    db.run("DELETE FROM extents WHERE device = ?", device);
    db.run("DELETE FROM reclaimed WHERE device = ?", device);
  });
}

Future<> ClusterCatalog::add_device(DeviceRecord device, std::optional<DeviceRecord> replaced) {
  return change_schemes([device = std::move(device), replaced = std::move(replaced)](sql::Connection& db) {
    steps::record_device(db, device);
    if (replaced && db.number("SELECT 1 FROM devices WHERE id = ?", replaced->id) != 0)
      steps::record_device(db, *replaced);
  });
}

Future<> ClusterCatalog::set_filling(layout::DeviceId device, bool is_filling) {
  return database_.write([=](sql::Connection& db) {
    if (db.change("UPDATE devices SET filling = ? WHERE id = ?", is_filling, device) == 0) throw no_such_device(device);
  });
}

}  // namespace crowfly::gateway
