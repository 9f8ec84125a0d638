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
    std::function<Crew()> crew;  // It shares rebuilds and drains, and its leader does the rest.
    std::function<Task<>()> raise_epoch;
  };

  explicit Repairer(Parts parts) : parts_(std::move(parts)) {}

  // Works until nothing is due, or something fails. It blocks its thread to keep to any rate.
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

  // The searches of a device that is being rebuilt or drained. Each of a rebuild takes the least protected segments
  // that the last one left.
  struct Evacuation : Round {
    int margin = -1;  // Below 0 before the first.
    int next_margin = INT32_MAX;
    Lack lack = Lack::nothing;  // In this round.
    Lack last_lack = Lack::nothing;
    int waits = 0;  // Rounds in a row that lacked something.
  };

  // When any of this changes, evacuations start again.
  struct Circumstances {
    bool operator==(const Circumstances&) const = default;

    std::map<layout::DeviceId, bool> is_draining;
    std::set<layout::DeviceId> down;
    std::set<layout::DeviceId> given_up;
    Crew crew;
  };

  struct Verification {
    uint64_t unverified = 0;  // The device's count, when it began.
    RepairCursor cursor;
  };

  struct Batch;

  Task<bool> work_on_a_batch();
  Task<bool> evacuate(bool is_urgent, RepairSetting setting);
  Task<> evacuate_a_batch(layout::DeviceId device, Evacuation& round, RepairSetting& setting);
  void note_lacks();
  Task<bool> verify_devices(const ClusterRecord& cluster, RepairSetting setting);
  Task<bool> raise(Bucket bucket, RepairSetting setting);
  Task<ClusterStatus> usage_of(PoolId pool);
  Task<bool> fill(layout::DeviceId device, PoolId pool, RepairSetting setting);
  Task<bool> scrub(RepairSurvey survey, RepairSetting setting);
  // With `keep_failures`, a job that fails is queued, since no search would find it again.
  Task<BlobRepairer::Outcome> repair_all(std::string activity, std::vector<RepairJob> jobs, bool keep_failures,
                                         RepairSetting& setting);
  Task<> repair_in_turn(Batch& batch);
  RepairSetting watch_devices(const ClusterRecord& cluster);
  void pace(uint64_t bytes);
  void set_activity(std::string activity);

  const Parts parts_;

  Circumstances circumstances_;
  std::map<layout::DeviceId, Evacuation> evacuations_;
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
  std::string lacks_;
};

}  // namespace crowfly::gateway
