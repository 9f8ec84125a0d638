#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>

#include "gateway/catalog/catalog.h"
#include "gateway/repair/blob_repairer.h"
#include "gateway/repair/repair_options.h"
#include "sdk/engine/suspects.h"

namespace crowfly::gateway {

// Finds the blobs that need repair, most urgent first, and paces the work. All that it must remember is in the
// catalog, so a restart loses only its place in a search.
class Repairer {
 public:
  struct Parts {
    ClusterCatalog& cluster;
    MaintenanceCatalog& maintenance;
    Arenas& arenas;
    BlobRepairer& blob_repairer;
    engine::Suspects& suspects;
    Clock clock;
    std::chrono::milliseconds lease;
    RepairOptions options;
    std::function<bool()> leads;  // The other gateways only report and watch.
  };

  explicit Repairer(Parts parts) : parts_(std::move(parts)) {}

  // Works until nothing is due, or something fails. It blocks its thread to keep to the rate.
  Task<> run_once();

  // Any thread may call these two.
  void stop();
  void describe(ClusterStatus& status) const;

 private:
  // A search that is made again and again.
  struct Round {
    RepairCursor cursor;
    layout::Instant not_before{};
    bool has_failed = false;  // Since it last began.
  };

  struct Verification {
    uint64_t unverified = 0;  // The device's count, when it began.
    RepairCursor cursor;
  };

  Task<bool> work_on_a_batch();
  Task<bool> evacuate(bool is_urgent, const BlobRepairer::Setting& setting);
  Task<bool> verify_devices(const ClusterRecord& cluster, BlobRepairer::Setting setting);
  Task<bool> raise(Bucket bucket, const BlobRepairer::Setting& setting);
  Task<ClusterStatus> usage_of(PoolId pool);
  Task<bool> fill(layout::DeviceId device, PoolId pool, BlobRepairer::Setting setting);
  Task<bool> scrub(RepairSurvey survey, const BlobRepairer::Setting& setting);
  Task<> repair_all(std::string activity, std::vector<RepairJob> jobs, bool keep_failures,
                    const BlobRepairer::Setting& setting);
  Task<> repair_one(RepairJob job, bool keep_failure, const BlobRepairer::Setting& setting,
                    std::vector<RepairJob>& too_large);
  BlobRepairer::Setting watch_devices(const ClusterRecord& cluster);
  void pace(uint64_t bytes);
  void set_activity(std::string activity);

  const Parts parts_;

  std::map<layout::DeviceId, Round> evacuations_;
  std::map<layout::DeviceId, Verification> verifications_;
  Round retries_;
  std::chrono::milliseconds retry_pause_ = parts_.lease;
  Bucket raising_;
  layout::BucketId raised_after_{};
  Round raise_;
  std::optional<Rebalancer> rebalancer_;
  layout::Instant rebalancer_measured_at_{};
  Round fill_;
  std::chrono::steady_clock::time_point paid_until_;
  bool has_failed_ = false;

  mutable std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopping_ = false;
  std::map<layout::DeviceId, layout::Instant> down_since_;
  std::string activity_;
  std::string trouble_;
};

}  // namespace crowfly::gateway
