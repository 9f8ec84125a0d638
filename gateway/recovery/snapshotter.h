#pragma once

#include <mutex>

#include "gateway/blobs/buffers.h"
#include "gateway/cluster/clock.h"
#include "gateway/cluster/membership.h"
#include "gateway/recovery/anchor_writer.h"
#include "gateway/recovery/sealed_copy.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// Keeps a snapshot of the catalog in the pool: one that the journal goes on from, or without a journal a recent one. It
// replaces the last only once its copy has been verified, and each of its shards has been read back.
class Snapshotter {
 public:
  struct Options {
    MasterKey key;
    std::filesystem::path scratch;
    AnchorWriter& anchors;
    Clock clock;
    std::chrono::milliseconds lease{};
    std::optional<std::chrono::milliseconds> every;  // 0 for no timer. By default, one only without a journal.
    engine::Share share;
    Membership& membership;
  };

  Snapshotter(Catalog& catalog, engine::Engine& engine, Arenas& arenas, Buffers& buffers,
              Options options);  // It blocks.

  Task<> run_once();  // Blocks its thread.
  uint64_t taken() const { return taken_; }

  // Any thread may call the rest.
  Future<> take_one();  // Ready once a snapshot that began after this call can be restored.
  Task<> make_copy(SealedCopy& copy);
  Task<> describe(ClusterStatus& status);
  void stop();

 private:
  Task<bool> is_short_of_space(const SnapshotSurvey& survey);
  Task<> read_again_if_due(const StoredSnapshot& snapshot);
  std::string flaw_in(const StoredSnapshot& snapshot) const;
  bool is_worth_replacing(const SnapshotSurvey& survey) const;
  std::string flaw_in_journal(const SnapshotSurvey& survey) const;
  Task<bool> has_catalog_shrunk(const SnapshotSurvey& survey);
  std::chrono::milliseconds every(const SnapshotSurvey& survey) const;
  bool is_due(const SnapshotSurvey& survey);
  Task<> read_back(layout::BlobVersion blob, const std::vector<layout::Segment>& segments,
                   std::set<layout::DeviceId> skipped);  // Throws engine::Error.
  Task<> require_read_back(const NewBlob& blob);
  Task<> take(std::chrono::milliseconds interval);

  Catalog& catalog_;
  engine::Engine& engine_;
  Arenas& arenas_;
  Buffers& buffers_;
  const Options options_;

  uint64_t taken_ = 0;
  std::optional<layout::Instant> due_at_;
  layout::Instant rested_at_{};  // None is taken before this, unless it is asked for.
  layout::Instant look_at_space_at_{};
  layout::Instant weigh_at_{};
  layout::Instant read_again_at_{};

  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::vector<Future<>::Promise> askers_;
  std::string trouble_;
  layout::BlobVersion last_read_;
  std::string misreading_;  // Why last_read_ did not read back.
};

}  // namespace crowfly::gateway
