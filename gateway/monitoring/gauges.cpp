#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "gateway/monitoring/cluster_health.h"

namespace crowfly::gateway {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Samples {
 public:
  template <class Number>
  void add(const std::string& name, const char* help, Number value, Labels labels = {}) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      const auto type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
      family = families_.insert(family, {name, help, type});
    }
    prometheus::ClientMetric& sample = family->metric.emplace_back();
    sample.label = std::move(labels);
    sample.counter.value = sample.gauge.value = static_cast<double>(value);
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void add_device(Samples& samples, const DeviceStatus& device) {
  const Labels labels{{"device", std::to_string(device.id)}, {"jbof", device.jbof}};
  for (const auto& [state, bytes] : {std::pair{"free", device.free_bytes},
                                     {"reserved", device.reserved_bytes},
                                     {"live", device.live_bytes},
                                     {"retired", device.retired_bytes},
                                     {"quarantined", device.quarantined_bytes},
                                     {"journal", device.journal_bytes}}) {
    Labels with_state = labels;
    with_state.push_back({"state", state});
    samples.add("crowfly_device_space_bytes", "Space by state.", bytes, std::move(with_state));
  }
  samples.add("crowfly_device_up", "Whether the gateway is connected to it.", device.reachable, labels);
  samples.add("crowfly_device_slow", "Whether new objects avoid it for being slow.", device.slow, labels);
  samples.add("crowfly_device_failing_writes", "Whether it failed a write in the last minute.", device.failing_writes,
              labels);
  samples.add("crowfly_device_draining", "Whether it is being emptied.", device.draining, labels);
  samples.add("crowfly_device_unverified", "Whether it may have lost writes.", device.unverified, labels);
  samples.add("crowfly_device_may_drop_flush", "Whether its target may ignore a Flush.", !device.flush_risk.empty(),
              labels);
  if (!device.percent_worn) return;
  samples.add("crowfly_device_worn_ratio", "Its endurance used, by SMART.", *device.percent_worn / 100.0, labels);
  samples.add("crowfly_device_media_errors_total", "Media errors, by SMART.", device.media_errors.value_or(0), labels);
}

void add_pool(Samples& samples, const PoolSpace& pool) {
  const Labels labels{{"pool", pool.name}};
  samples.add("crowfly_pool_usable_bytes", "The objects that it holds when full.", pool.usable_bytes, labels);
  samples.add("crowfly_pool_writable_bytes", "The objects that it still has room for.", pool.writable_bytes, labels);
  samples.add("crowfly_pool_cached_bytes", "The objects in its cache buckets.", pool.cached_bytes, labels);
  samples.add("crowfly_pool_full", "Whether it refuses writes for lack of space.", pool.is_full, labels);
  samples.add("crowfly_pool_rebuild_shortfall_bytes", "The objects that a rebuild would have no room for.",
              pool.rebuild_shortfall_bytes, labels);
}

void add_repair(Samples& samples, const RepairStatus& repair) {
  samples.add("crowfly_repair_active", "Whether it is rebuilding, moving or scrubbing.", !repair.activity.empty());
  samples.add("crowfly_repair_held_up", "Whether its last try failed.", !repair.trouble.empty());
  samples.add("crowfly_repair_waiting_blobs", "Blobs that wait to be mended.", repair.waiting_blobs);
  samples.add("crowfly_repair_unreadable_blobs", "Blobs with too few shards left.", repair.unreadable_blobs);
  samples.add("crowfly_repair_rewritten_bytes_total", "Bytes that repair has written.", repair.rewritten_bytes);
  samples.add("crowfly_repair_verified_bytes_total", "Bytes that were read and verified.", repair.verified_bytes);
  samples.add("crowfly_repair_damaged_shards_total", "Shards that failed their checksums.", repair.damaged_shards);
}

}  // namespace

std::string gauges_of(const ClusterStatus& status, std::optional<std::chrono::sys_seconds> certificate_expiry) {
  Samples samples;
  samples.add("crowfly_gateway_info", "The release and the cluster.", 1,
              {{"release", status.release}, {"cluster_id", status.cluster}, {"scheme", status.redundancy}});
  samples.add("crowfly_health_ok", "Whether nothing needs attention.", status.health == "ok");
  samples.add("crowfly_gateway_read_only", "Whether the catalog's state keeps it from storing objects.",
              status.is_read_only());
  samples.add("crowfly_catalog_damaged", "Whether the catalog is damaged.", !status.catalog_damage.empty());
  if (certificate_expiry) {
    samples.add("crowfly_gateway_certificate_expiry_timestamp_seconds", "When the certificate in use expires.",
                certificate_expiry->time_since_epoch().count());
  }
  if (status.schemes.empty()) return samples.text();  // The catalog could not be read.
  samples.add("crowfly_buckets", "Buckets.", status.buckets);
  samples.add("crowfly_objects", "Objects.", status.objects);
  samples.add("crowfly_object_bytes", "Their bytes, without redundancy.", status.object_bytes);
  for (const DeviceStatus& device : status.devices) add_device(samples, device);
  for (const PoolSpace& pool : status.pools) add_pool(samples, pool);
  add_repair(samples, status.repair);
  samples.add("crowfly_snapshot_timestamp_seconds", "When the catalog's last snapshot was taken, or 0.",
              std::chrono::system_clock::to_time_t(status.snapshot.taken));
  samples.add("crowfly_snapshot_failing", "Whether the last try at one failed, or the newest cannot be read.",
              !status.snapshot.trouble.empty());
  samples.add("crowfly_journal_on", "Whether each change goes to the pool before it is answered.", status.journal.on);
  samples.add("crowfly_journal_failing", "Whether the journal cannot be written.", status.journal.failing);
  return samples.text();
}

}  // namespace crowfly::gateway
