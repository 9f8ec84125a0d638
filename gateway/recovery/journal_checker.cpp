#include "gateway/recovery/journal_checker.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kBlocksPerSecond = (8 << 20) / layout::kBlockBytes;  // On average.

}  // namespace

JournalChecker::JournalChecker(Catalog& catalog, JournalWriter& writer, AnchorWriter& anchors, Arenas& arenas,
                               const Membership& membership, fabric::ConnectOptions connect, Clock clock,
                               std::chrono::milliseconds lease)
    : catalog_(catalog),
      writer_(writer),
      anchors_(anchors),
      arenas_(arenas),
      membership_(membership),
      connect_(std::move(connect)),
      clock_(std::move(clock)),
      least_interval_(std::min<std::chrono::milliseconds>(3 * lease, 30s)),
      due_at_(clock_() + least_interval_) {}

Task<> JournalChecker::run_once() {
  if (clock_() < due_at_ || !catalog_.damage().empty()) co_return;
  due_at_ = clock_() + least_interval_;
  JournalSurvey survey = co_await catalog_.journal.survey();
  if (survey.anchor.snapshots.empty() && survey.anchor.logs.empty()) co_return;
  std::vector<JournalLog> logs = writer_.open_logs();
  if (membership_.leads()) std::ranges::copy_if(survey.anchor.logs, back_inserter(logs), &JournalLog::closed_at);

  const std::set<layout::DeviceId> lost = arenas_.lost_devices();
  std::erase_if(survey.anchor.devices, [&](const Anchor::Device& device) {
    return lost.contains(device.id) ||
           (!membership_.leads() && std::ranges::count(logs, device.id, &JournalLog::device) == 0);
  });
  PoolReader pool(survey.anchor.cluster, connect_);
  pool.reach(survey.anchor);
  std::mutex mutex;
  std::set<ReservationId> damaged;
  uint64_t blocks = 0;
  pool.for_each([&](PoolReader::Device& device) {
    for (JournalLog log : logs) {
      if (log.device != device.label.device) continue;
      // What a crash left open has no length, but must have no gap.
      const bool has_length = log.closed_at == 0 || log.used_blocks > 0;
      if (has_length) log.extents = log.extents_of(0, log.used_blocks);
      const LogScan scan = device.scan(log, 0, [](std::string_view /*records*/) {});
      const std::lock_guard lock(mutex);
      blocks += log.blocks();
      if (scan.unbroken_blocks < (has_length ? log.used_blocks : scan.end_block)) damaged.insert(log.id);
    }
  });
  due_at_ =
      clock_() + std::max<std::chrono::milliseconds>(least_interval_, std::chrono::seconds(blocks / kBlocksPerSecond));

  // A log that a snapshot has let go of meanwhile may hold anything.
  const JournalSurvey later = co_await catalog_.journal.survey();
  const auto found =
      std::ranges::find_if(later.anchor.logs, [&](const JournalLog& log) { return damaged.contains(log.id); });
  if (found != later.anchor.logs.end()) {
    spdlog::warn("a copy of the journal on device {} is damaged, so a snapshot will take its place",
                 number(found->device));
    writer_.leave(damaged);
    co_await catalog_.journal.require_snapshot();
  }
  const bool is_anchor_missing = std::ranges::any_of(pool.devices(), [&](const auto& entry) {
    return !entry.second.anchor || entry.second.anchor->version < survey.anchor.version;
  });
  if (is_anchor_missing && survey.is_anchored && later.anchor.version == survey.anchor.version && membership_.leads()) {
    anchors_.publish();
  }
}

}  // namespace crowfly::gateway
