#pragma once

#include <functional>

#include "gateway/catalog/gateway_records.h"
#include "gateway/catalog/records.h"
#include "gateway/catalog/snapshot_records.h"
#include "gateway/catalog/tenant_records.h"
#include "platform/async/future.h"
#include "protocol/admin/tenancy.h"
#include "protocol/admin/upkeep.h"

namespace crowfly::gateway {

class Database;

// Gateways, devices, pools, redundancy and the epoch.
class ClusterCatalog {
 public:
  explicit ClusterCatalog(Database& database) : database_(database) {}

  // Gateways. On SQLite there is only this one, which always leads.
  Future<Standing> join(std::string name, std::string release);  // It expels any other of that name.
  // Refused if others serve under other terms. Gives the epoch for clients, unless that is this gateway's own.
  Task<std::optional<uint64_t>> agree(Terms terms);
  Future<Standing> beat(Heartbeat heartbeat, bool may_rejoin);
  Future<bool> take_labels();  // Until a heartbeat frees them. False if another gateway has them.
  Future<> leave();
  // Rises when a write's outcome is unknown, or this gateway was expelled. Its arenas may then not be as it remembers.
  uint64_t resync_count() const;

  // The cluster.
  Future<ClusterRecord> cluster();
  // Raises the epoch, raises the longest lease to at least `lease`, and ends the arenas of gateways that are gone.
  // Requires the lock on every device that those wrote through `block`.
  Future<> start_epoch(std::chrono::milliseconds lease);
  Future<uint64_t> raise_epoch();
  Future<> record_labels(std::set<layout::DeviceId> devices, uint64_t epoch);  // Together, or some would seem behind.
  Future<> set_longest_lease(std::chrono::milliseconds lease);
  Future<layout::DeviceId> new_device_id();
  Future<> record_device(DeviceRecord device);  // A new one's space is all free.
  Future<ClusterStatus> usage();                // Counts and space; the rest is left for the caller.

  // Redundancy. Each change works out every bucket's scheme anew, and is refused if it leaves too few devices.
  Future<> set_redundancy(layout::Redundancy redundancy);
  Future<> set_bucket_redundancy(BucketName bucket, std::optional<layout::Redundancy> redundancy);
  Future<> set_draining(layout::DeviceId device, bool is_draining, bool must_fit);
  Future<> forget_device(layout::DeviceId device);  // Refused unless it is draining, and all free.
  Future<FormerDevices> former_devices();
  Future<> add_device(DeviceRecord device, std::optional<DeviceRecord> replaced);
  Future<> set_filling(layout::DeviceId device, bool is_filling);

  // Pools. A JBOF changes pools only while it holds no objects. Each change gives the devices that it moved.
  Future<std::vector<layout::DeviceId>> fill_pool(protocol::PoolChange change, bool is_new);
  Future<std::vector<layout::DeviceId>> delete_pool(std::string name);
  Future<std::vector<protocol::PoolStatus>> list_pools();

  // Encryption.
  Future<std::string> master_key_id();  // Empty before there is one.
  Future<std::vector<WrappingKeyRecord>> wrapping_keys();
  Future<> set_master_key(std::string id, std::vector<WrappingKeyRecord> changed, SealedKeys sealed);
  Future<SealedKeys> sealed_keys();
  Future<> set_sealed_keys(SealedKeys sealed);

 private:
  Database& database_;
};

}  // namespace crowfly::gateway
