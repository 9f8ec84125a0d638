#include "gateway/recovery/anchor_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "gateway/recovery/replies.h"
#include "platform/async/loop.h"
#include "platform/text.h"
#include "sdk/engine/countdown.h"

namespace crowfly::gateway {
namespace {

using layout::DeviceId;
using Channel = std::shared_ptr<engine::Channel>;

constexpr std::chrono::milliseconds kGrace{250};  // For the rest, once enough have answered.
constexpr int kGracesForFullStrength = 8;

struct Reached {
  std::mutex mutex;
  AnchorWriter::Channels channels;
  std::atomic<bool> is_displaced = false;
  std::atomic<bool> is_forked = false;
  Ancestry ancestry;
  std::map<DeviceId, uint64_t> device_blocks;
};

void write_durably(const Channel& channel, std::span<const uint64_t> first_blocks,
                   const std::shared_ptr<const std::string>& bytes, engine::Done done) {
  const auto writes = std::make_shared<engine::Countdown>(
      first_blocks.size(), [channel, done = std::move(done)](const std::exception_ptr& error) {
        error ? done(error) : channel->flush(done);
      });
  for (const uint64_t block : first_blocks) {
    channel->write_first(block * layout::kBlockBytes, platform::bytes_of(*bytes), nullptr,
                         [writes, bytes](const std::exception_ptr& error) { writes->end_step(error); });
  }
}

// Fails if the device has an anchor that another copy of the catalog wrote.
void check_ancestry(const Channel& channel, const layout::ClusterId& cluster, const std::shared_ptr<Reached>& reached,
                    engine::Done done) {
  const auto blocks = reached->device_blocks.find(channel->controller().device);
  if (reached->ancestry.gaps.empty() || blocks == reached->device_blocks.end()) return done(nullptr);
  const std::vector<uint64_t> slots = anchor_slots(blocks->second);
  const auto reads = std::make_shared<engine::Countdown>(slots.size(), std::move(done));
  for (const uint64_t slot : slots) {
    const auto block = std::make_shared<layout::LabelBlock>();
    channel->read_first(
        slot * layout::kBlockBytes, *block, [=, device = blocks->first](const std::exception_ptr& error) {
          const bool is_foreign =
              !error && reached->ancestry.is_foreign(age_of_anchor(cluster, platform::chars_of(*block)));
          if (is_foreign) reached->is_forked = true;
          reads->end_step(is_foreign
                              ? std::make_exception_ptr(engine::Error(engine::Fault::wrong_device, device, kForked))
                              : error);
        });
  }
}

// A device that the takeover did not reach is fenced now.
void check_fence(const Channel& channel, const layout::ClusterId& cluster, uint64_t term, bool may_raise,
                 const std::shared_ptr<Reached>& reached, const engine::Done& done) {
  read_fence(channel, cluster, [=](uint64_t found, const std::exception_ptr& error) {
    if (error || found == term) return done(error);
    const DeviceId device = channel->controller().device;
    if (found > term || (found != 0 && !may_raise)) {
      reached->is_displaced = true;
      return done(
          std::make_exception_ptr(engine::Error(engine::Fault::wrong_device, device, "it has another's fence")));
    }
    const auto fence = std::make_shared<const std::string>(platform::chars_of(encode_fence(cluster, device, term)));
    check_ancestry(channel, cluster, reached, [=](const std::exception_ptr& failure) {
      failure ? done(failure) : write_durably(channel, {&kFenceBlock, 1}, fence, done);
    });
  });
}

std::runtime_error too_few(const Anchor& anchor, const std::set<DeviceId>& able, const Replies::Tally& tally) {
  std::vector<uint32_t> unable;
  for (const Anchor::Device& device : anchor.devices) {
    if (device.takes_logs && !able.contains(device.id)) unable.push_back(number(device.id));
  }
  return std::runtime_error(fmt::format(
      "it needs {} device(s) in {} JBOF(s), and device{} {} cannot be written{}", anchor.least.devices,
      anchor.least.jbofs, unable.size() == 1 ? "" : "s", fmt::join(unable, ", "),
      tally.failed.empty() ? "" : fmt::format(" ({})", engine::error_in(tally.failed.begin()->second).what())));
}

}  // namespace

void read_fence(const Channel& channel, const layout::ClusterId& cluster,
                std::function<void(uint64_t term, std::exception_ptr)> done) {
  const auto block = std::make_shared<layout::LabelBlock>();
  channel->read_first(
      kFenceBlock * layout::kBlockBytes, *block,
      [block, cluster, device = channel->controller().device, done = std::move(done)](const std::exception_ptr& error) {
        done(error ? 0 : decode_fence(*block, cluster, device), error);
      });
}

AnchorWriter::Channels AnchorWriter::reach(const Anchor& anchor, const std::set<DeviceId>& avoided) {
  const std::set<DeviceId> dead = arenas_.dead_devices();
  const std::set<DeviceId> lost = arenas_.lost_devices();
  const auto reached = std::make_shared<Reached>();
  reached->ancestry = anchor.ancestry;
  for (const protocol::Device& device : registry_.own().devices) reached->device_blocks[device.id] = device.blocks;
  Replies replies;
  for (const Anchor::Device& device : anchor.devices) {
    if (device.paths.empty() || dead.contains(device.id) || avoided.contains(device.id)) continue;
    engine_.open_channel(device.id,
                         [reached, cluster = anchor.cluster, term = anchor.term,
                          may_raise = !takeover_.has_just_fenced(device.id, anchor.term),
                          done = replies.expect(device.id)](const Channel& channel, const std::exception_ptr& error) {
                           if (error) return done(error);
                           {
                             const std::lock_guard lock(reached->mutex);
                             reached->channels[channel->controller().device] = channel;
                           }
                           term == 0 ? done(nullptr) : check_fence(channel, cluster, term, may_raise, reached, done);
                         });
  }
  const auto may_go_on = [&](const std::set<DeviceId>& some) {
    return takeover_.is_sole_catalog() || anchor.may_go_on(some);
  };
  const Replies::Tally tally = replies.wait(kGrace, [&, graces = 0](const Replies::Tally& so_far) mutable {
    std::set<DeviceId> possible = so_far.succeeded;
    possible.insert(so_far.waiting.begin(), so_far.waiting.end());
    if (!anchor.are_enough(possible, anchor.least)) return true;
    if (!may_go_on(so_far.succeeded)) return !may_go_on(possible) || std::ranges::includes(lost, so_far.waiting);
    const bool are_rest_lost = std::ranges::includes(lost, so_far.waiting);
    return anchor.are_enough(so_far.succeeded,
                             are_rest_lost || ++graces >= kGracesForFullStrength ? anchor.least : anchor.full);
  });
  for (const auto& [device, error] : tally.failed) arenas_.note_unreachable(device);
  if (reached->is_forked) catalog_.journal.note_forked();
  if (reached->is_displaced) {
    Loop::wait_for([&] { return catalog_.journal.note_displaced(anchor.term); });
    throw NewTerm();
  }
  if (!anchor.are_enough(tally.succeeded, anchor.least)) throw too_few(anchor, tally.succeeded, tally);
  if (!may_go_on(tally.succeeded)) throw std::runtime_error(no_quorum(""));
  Channels channels;
  const std::lock_guard lock(reached->mutex);
  for (const DeviceId device : tally.succeeded) channels[device] = reached->channels.at(device);
  return channels;
}

std::set<DeviceId> AnchorWriter::write(const Anchor& anchor, const Channels& channels,
                                       const std::set<DeviceId>& needed) {
  const auto bytes = std::make_shared<const std::string>(seal_anchor(key_, anchor));
  Replies replies;
  for (const protocol::Device& device : registry_.own().devices) {
    const auto channel = channels.find(device.id);
    if (channel == channels.end()) continue;
    write_durably(channel->second, anchor_slots(device.blocks, anchor.version), bytes, replies.expect(device.id));
  }
  const Replies::Tally tally = replies.wait(kGrace, [&](const Replies::Tally& so_far) {
    const std::set<DeviceId> dead = arenas_.dead_devices();
    if (std::ranges::includes(dead, so_far.waiting)) return true;
    const auto is_needed = [&](DeviceId device) { return needed.contains(device) && !dead.contains(device); };
    return std::ranges::none_of(so_far.waiting, is_needed) && anchor.are_enough(so_far.succeeded, anchor.full);
  });
  {
    const std::lock_guard lock(mutex_);
    missed_.clear();
    for (const Anchor::Device& device : anchor.devices) {
      // One that is only late is left to the next check of the journal.
      if (!tally.succeeded.contains(device.id) && !tally.waiting.contains(device.id)) missed_.insert(device.id);
    }
  }
  if (!anchor.are_enough(tally.succeeded, anchor.least)) throw too_few(anchor, tally.succeeded, tally);
  Loop::wait_for([&] { return catalog_.journal.note_anchored(anchor); });
  return tally.succeeded;
}

void AnchorWriter::publish() {
  // The fences first, or each try in an outage would add a record.
  const Channels channels = reach(Loop::wait_for([&] { return catalog_.journal.survey(); }).anchor);
  write(Loop::wait_for([&] { return catalog_.journal.draft_anchor(); }), channels, {});
}

bool AnchorWriter::is_missing_from_some() const {
  const Channels up = arenas_.channels();
  const std::set<DeviceId> lost = arenas_.lost_devices();
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(missed_, [&](DeviceId device) { return up.contains(device) && !lost.contains(device); });
}

}  // namespace crowfly::gateway
