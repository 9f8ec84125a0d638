#include "gateway/recovery/log_set.h"

#include <algorithm>

#include "gateway/recovery/frames.h"
#include "sdk/engine/countdown.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;

constexpr uint64_t kBlocksPerFill = 256;

}  // namespace

LogSet::LogSet(const OpenedLogs& opened, const AnchorWriter::Channels& channels, uint64_t resync_count,
               std::set<layout::DeviceId> last_resorts)
    : cluster_(opened.anchor.cluster), resync_count_(resync_count), last_resorts_(std::move(last_resorts)) {
  for (const JournalLog& stored : opened.logs) {
    logs_.emplace_back(stored, channels.at(stored.device));
    devices_.insert(stored.device);
    blocks_ = std::min(blocks_, stored.blocks());
  }
}

bool LogSet::is_usable(uint64_t resync_count) const {
  return resync_count == resync_count_ &&
         std::ranges::none_of(logs_, [](const Log& log) { return log.channel->broken(); });
}

engine::Done LogSet::counted(engine::Done done) {
  ++in_flight_;
  return [self = shared_from_this(), done = std::move(done)](const std::exception_ptr& error) {
    --self->in_flight_;
    done(error);
  };
}

void LogSet::fill_with_zeroes(const engine::Share& share, Replies& replies) {
  const auto zeroes = std::make_shared<const std::vector<std::byte>>(std::min(blocks_, kBlocksPerFill) * kBlockBytes);
  for (Log& log : logs_) {
    std::vector<layout::Extent> runs;
    for (uint64_t block = 0; block < blocks_; block += kBlocksPerFill) {
      std::ranges::copy(log.stored.extents_of(block, std::min(kBlocksPerFill, blocks_ - block)), back_inserter(runs));
    }
    const auto writes = std::make_shared<engine::Countdown>(runs.size(), counted(replies.expect(log.stored.device)));
    for (const layout::Extent& run : runs) {
      log.channel->write(run.offset_bytes(), std::span(*zeroes).first(run.blocks * kBlockBytes), share, log.in_doubt,
                         [writes, zeroes](const std::exception_ptr& error) { writes->end_step(error); });
    }
  }
}

void LogSet::append(uint64_t term, std::string_view records, Replies& replies) {
  ++in_flight_;
  const uint64_t first_block = given_blocks_.fetch_add(frame_blocks(records.size()));
  for (Log& log : logs_) {
    const auto frame = std::make_shared<const std::vector<std::byte>>(encode_frame(log.stored, first_block, records));
    const auto ended = [&log, end = given_blocks_.load(),
                        done = replies.expect(log.stored.device)](const std::exception_ptr& error) {
      if (!error) log.sound_blocks = end;
      done(error);
    };
    // A takeover raises the fence and then reads the logs. So it sees the frame, or this sees the fence.
    auto written = [this, &log, term, done = counted(ended)](const std::exception_ptr& error) {
      if (error) return done(error);
      const auto both = std::make_shared<engine::Countdown>(2, done);
      const auto end_step = [both](const std::exception_ptr& failure) { both->end_step(failure); };
      log.channel->flush(end_step, /*pings=*/false);
      check_fence(log, term, end_step);
    };
    const std::vector<layout::Extent> extents = log.stored.extents_of(first_block, frame->size() / kBlockBytes);
    const auto writes = std::make_shared<engine::Countdown>(extents.size(), std::move(written));
    std::span rest(*frame);
    for (const layout::Extent& extent : extents) {
      log.channel->write_first(extent.offset_bytes(), rest.first(extent.blocks * kBlockBytes), &log.in_doubt,
                               [writes, frame](const std::exception_ptr& error) { writes->end_step(error); });
      rest = rest.subspan(extent.blocks * kBlockBytes);
    }
  }
}

void LogSet::end_append(bool is_stored) {
  if (is_stored) used_blocks_ = given_blocks_.load();
  --in_flight_;
}

void LogSet::check_fence(Log& log, uint64_t term, engine::Done done) {
  read_fence(
      log.channel, cluster_,
      [self = shared_from_this(), &log, term, done = std::move(done)](uint64_t found, const std::exception_ptr& error) {
        for (uint64_t was = self->highest_fence_;
             was < found && !self->highest_fence_.compare_exchange_weak(was, found);) {
        }
        if (error || found == term) return done(error);
        done(std::make_exception_ptr(
            engine::Error(engine::Fault::wrong_device, log.stored.device, "it has another fence")));
      });
}

std::vector<JournalLog> LogSet::logs() const {
  std::vector<JournalLog> all;
  for (const Log& log : logs_) all.emplace_back(log.stored).used_blocks = log.sound_blocks;
  return all;
}

// A copy that missed an append which the others made good counts as long as they are, so that a check finds it short.
std::vector<UsedLog> LogSet::usage() const {
  std::vector<UsedLog> all;
  all.reserve(logs_.size());
  for (const Log& log : logs_) all.push_back({log.stored.id, used_blocks_, log.in_doubt});
  return all;
}

}  // namespace crowfly::gateway
