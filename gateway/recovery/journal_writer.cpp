#include "gateway/recovery/journal_writer.h"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "gateway/recovery/frames.h"
#include "platform/async/loop.h"
#include "platform/files.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;
using layout::DeviceId;

// A start reads every open log, and a crash leaves it reserved. So they start small, and double with use.
constexpr uint64_t kFirstSetBlocks = 64;
constexpr auto kStep = 250ms;
constexpr auto kLongestLag = 2'500ms;
constexpr int kMostTries = 3;

std::set<DeviceId> without(std::set<DeviceId> devices, const std::set<DeviceId>& others) {
  std::erase_if(devices, [&others](DeviceId device) { return others.contains(device); });
  return devices;
}

std::vector<fabric::Address> paths_in(const Anchor& anchor) {
  std::vector<fabric::Address> paths;
  for (const Anchor::Device& device : anchor.devices) {
    for (const std::string& path : device.paths) paths.push_back(fabric::Address::parse(path));
  }
  return paths;
}

}  // namespace

bool has_device_outside(const std::filesystem::path& folder, const std::vector<fabric::Address>& paths) {
  return std::ranges::any_of(paths, [&folder](const fabric::Address& path) {
    return path.transport != fabric::Transport::block || !platform::is_within(folder, path.file);
  });
}

JournalWriter::JournalWriter(Catalog& catalog, Arenas& arenas, AnchorWriter& anchors, Takeover& takeover,
                             TermLease& lease, const Membership& membership, Options options)
    : catalog_(catalog),
      arenas_(arenas),
      anchors_(anchors),
      takeover_(takeover),
      lease_(lease),
      membership_(membership),
      options_(std::move(options)) {
  const JournalSurvey survey = Loop::wait_for([&] { return catalog.journal.survey(); });
  lease_.learn_of(survey);
  is_off_ = survey.anchor.term == 0 || !survey.may_allocate;
  const bool is_on = !is_off_;
  catalog.journal.attach(this);
  thread_ = std::jthread(std::bind_front(&JournalWriter::run, this));
  if (is_on) try_to_flush();
}

void JournalWriter::try_to_flush() try {
  Loop::wait_for([&] { return catalog_.journal.flush(); });
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): reads can go on, and its thread has logged why.
}

JournalWriter::~JournalWriter() { stop(); }

void JournalWriter::stop() {
  thread_ = {};
  catalog_.journal.attach(nullptr);
}

void JournalWriter::close() {
  // The next start needs the devices of the last logs, so those should be ones that are still up.
  if (state() == State::unready) try_to_flush();
  stop();
  {
    const std::lock_guard lock(mutex_);
    retire(current_);
    retire(next_);
  }
  close_retired();
}

void JournalWriter::retire(std::shared_ptr<LogSet>& set) {
  if (set) retired_.push_back(std::exchange(set, nullptr));
}

Journal::State JournalWriter::state() {
  const std::lock_guard lock(mutex_);
  if (is_off_) return State::off;
  if (!current_ || !current_->is_usable(catalog_.cluster.resync_count())) return State::unready;
  return is_scarce_ ? State::scarce : State::ready;
}

void JournalWriter::wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

bool JournalWriter::append(uint64_t term, std::string_view frame, const std::function<void()>& keep_alive) {
  const uint64_t blocks = frame_blocks(frame.size());
  const auto has_room = [blocks](const std::shared_ptr<LogSet>& set) {
    return set && set->used_blocks() + blocks <= set->blocks();
  };
  std::unique_lock lock(mutex_);
  if (current_ && !has_room(current_)) {
    retire(current_);
    has_room(next_) ? current_.swap(next_) : retire(next_);
    wanted_blocks_ = current_ ? 0 : blocks;
    is_woken_ = true;
    woken_.notify_one();
  }
  const std::shared_ptr<LogSet> set = current_;
  const std::shared_ptr<const Anchor> anchor = anchor_;
  if (!set || !set->is_usable(catalog_.cluster.resync_count())) throw AppendFailed(/*is_sent=*/false);
  Replies replies;
  set->append(term, frame, replies);
  lock.unlock();

  const auto give_up = [&] {
    const std::lock_guard again(mutex_);
    if (current_ == set) retire(current_);
    retire(next_);
    is_woken_ = true;
    woken_.notify_one();
  };
  Replies::Tally tally;
  try {
    tally = replies.wait(kStep, [&, began = Clock::now()](const Replies::Tally& so_far) {
      keep_alive();
      return should_leave(*set, so_far, *anchor, Clock::now() - began >= kLongestLag);
    });
  } catch (...) {
    set->end_append(/*is_stored=*/false);
    give_up();
    throw;
  }
  // Any fence that is past this term shows a takeover, whose gateway may not have seen the frame.
  const bool is_stored = anchor->are_enough(tally.succeeded, anchor->least) && set->highest_fence() <= term;
  set->end_append(is_stored);
  if (tally.succeeded != set->devices() || !is_stored) {
    note_failures(tally);
    give_up();
  } else if (2 * set->used_blocks() >= set->blocks() && 2 * (set->used_blocks() - blocks) < set->blocks()) {
    wake();
  }
  if (!is_stored) throw AppendFailed(/*is_sent=*/true);
  takeover_.note_append();
  return anchor->are_enough(tally.succeeded, anchor->full);
}

// Only if that would help. Devices that are all busy are no reason to move, nor is one that was the last resort.
bool JournalWriter::should_leave(const LogSet& set, const Replies::Tally& tally, const Anchor& anchor, bool is_late) {
  const std::set<DeviceId> lost = arenas_.lost_devices();
  if (is_late && std::ranges::includes(lost, tally.waiting)) return true;
  if (tally.succeeded.empty() || without(tally.waiting, set.last_resorts()) != tally.waiting) return false;
  if (!is_late && !without(without(tally.waiting, lost), arenas_.shunned_devices()).empty()) return false;
  return anchor.are_enough(without(without(anchor.log_devices(), lost), tally.waiting), anchor.full);
}

void JournalWriter::note_failures(const Replies::Tally& tally) {
  for (const auto& [device, error] : tally.failed) {
    spdlog::debug("the journal cannot use {}", engine::error_in(error).what());
    if (engine::error_in(error).was_refused()) arenas_.note_failed_write(device);
  }
  for (const DeviceId device : without(without(tally.waiting, arenas_.lost_devices()), arenas_.shunned_devices()))
    arenas_.note_failed_write(device);
}

void JournalWriter::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "journal");
  const auto pause = std::min(options_.lease / 4, 500ms);
  while (!stop.stop_requested()) {
    tend();
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, pause, [this] { return is_woken_; });
    is_woken_ = false;
  }
}

void JournalWriter::tend() {
  std::optional<JournalSurvey> survey;
  std::string trouble;
  try {
    survey = Loop::wait_for([&] { return catalog_.journal.survey(); });
    lease_.learn_of(*survey);
    if (!has_outside_devices_)
      has_outside_devices_ = has_device_outside(options_.data_folder, paths_in(survey->anchor));
    if (survey->anchor.term == 0 && has_outside_devices_) {
      Loop::wait_for([&] { return catalog_.journal.take_over(); });
      return wake();
    }
    tend_logs(*survey);
  } catch (const NewTerm&) {
    return wake();
  } catch (const std::runtime_error& error) {
    trouble = error.what();
  }
  // A catalog that is away or damaged says so itself.
  const bool is_its_own =
      survey && state() == State::unready && catalog_.damage().empty() && catalog_.reason_to_stop().empty();
  const std::string said = trouble.empty() ? "" : "the journal cannot be written: " + trouble;
  {
    const std::lock_guard lock(mutex_);
    const bool was_sound = std::exchange(trouble_, is_its_own ? said : "").empty();
    if (was_sound && !trouble_.empty()) spdlog::error("nothing can be changed, because {}", trouble_);
    if (!was_sound && trouble.empty()) spdlog::info("the journal is being written again");
  }
  catalog_.journal.release_held(state() == State::unready ? said : "");
  if (!survey || !trouble.empty()) return;
  try {
    close_retired();
    tend_anchors(*survey);
  } catch (const std::runtime_error& error) {
    spdlog::debug("cannot tidy the journal: {}", error.what());
  }
}

void JournalWriter::tend_logs(const JournalSurvey& survey) {
  const Anchor& anchor = survey.anchor;
  const std::set<DeviceId> usable = without(anchor.log_devices(), arenas_.dead_devices());
  std::unique_lock lock(mutex_);
  is_off_ = anchor.term == 0 || !survey.may_allocate;
  is_scarce_ = survey.is_scarce;
  if (is_off_) return;
  anchor_ = std::make_shared<const Anchor>(anchor);
  bool is_displaced = false;
  for (std::shared_ptr<LogSet>* set : {&current_, &next_}) {
    if (!*set) continue;
    is_displaced |= (*set)->highest_fence() > anchor.term;
    if (!(*set)->is_usable(catalog_.cluster.resync_count()) || !std::ranges::includes(usable, (*set)->devices()) ||
        !anchor.are_enough((*set)->devices(), anchor.least)) {
      retire(*set);
    }
  }
  if (!current_) current_.swap(next_);
  const std::shared_ptr<LogSet> current = current_;
  const bool wants_next = current && !next_ && 2 * current->used_blocks() >= current->blocks();
  const uint64_t wanted_blocks = wanted_blocks_;
  lock.unlock();
  if (is_displaced) {
    Loop::wait_for([&] { return catalog_.journal.note_displaced(anchor.term); });
    throw NewTerm();
  }

  const uint64_t most_blocks = std::max<uint64_t>(survey.most_log_blocks, 1);
  set_blocks_ = std::min(std::max(set_blocks_, kFirstSetBlocks), most_blocks);
  if (!current || could_be_better(*current, anchor)) {
    // Writes wait for it, and the backlog's records come on top.
    const uint64_t least_blocks = wanted_blocks + wanted_blocks / 8 + 2;
    std::shared_ptr<LogSet> set =
        open_set(survey, least_blocks, std::max(2 * least_blocks, std::min(set_blocks_, 4 * kFirstSetBlocks)));
    lock.lock();
    retire(current_);
    retire(next_);
    current_ = std::move(set);
    wanted_blocks_ = 0;
  } else if (wants_next) {
    set_blocks_ = std::min(2 * set_blocks_, most_blocks);
    std::shared_ptr<LogSet> set = open_set(survey, 2, set_blocks_);
    lock.lock();
    (current_ ? next_ : current_) = std::move(set);
  }
}

bool JournalWriter::could_be_better(const LogSet& set, const Anchor& anchor) {
  const std::set<DeviceId> up = without(anchor.log_devices(), arenas_.lost_devices());
  const std::set<DeviceId> shunned = arenas_.shunned_devices();
  const std::set<DeviceId> sound = without(up, shunned);
  const Strength has = anchor.strength_of(set.devices());
  const Strength could_have = anchor.strength_of(up);
  const bool is_weak = has.devices < std::min(could_have.devices, anchor.full.devices) ||
                       has.jbofs < std::min(could_have.jbofs, anchor.full.jbofs);
  const bool is_slow = without(set.devices(), shunned) != set.devices() && anchor.are_enough(sound, anchor.full);
  if (!is_weak && !is_slow) improve_at_ = {};
  if ((!is_weak && !is_slow) || Clock::now() < improve_at_) return false;
  improve_at_ = Clock::now() + options_.lease;
  return true;
}

std::shared_ptr<LogSet> JournalWriter::open_set(const JournalSurvey& survey, uint64_t least_blocks, uint64_t blocks) {
  std::set<DeviceId> failed;
  for (int tries = 1;; ++tries) {
    const uint64_t resync_count = catalog_.cluster.resync_count();
    const AnchorWriter::Channels channels = anchors_.reach(survey.anchor, failed);
    LogRequest request{{}, least_blocks, blocks};
    for (const auto& [device, channel] : channels) {
      const protocol::Controller& controller = channel->controller();
      request.devices.emplace_back(device, controller.host_nqn.empty() ? std::nullopt : std::optional(controller));
    }
    std::rotate(request.devices.begin(),
                request.devices.begin() + static_cast<ptrdiff_t>(rotation_++ % channels.size()), request.devices.end());
    const std::set<DeviceId> shunned = arenas_.shunned_devices();
    std::ranges::stable_partition(request.devices,
                                  [&shunned](const auto& one) { return !shunned.contains(one.first); });
    const OpenedLogs opened = Loop::wait_for([&] { return catalog_.journal.open_logs(request); });

    const auto set = std::make_shared<LogSet>(opened, channels, resync_count, shunned);
    const auto retire_it = [this, &set] {
      const std::lock_guard lock(mutex_);
      retired_.push_back(set);
    };
    std::set<DeviceId> ready;
    try {
      ready = anchors_.write(opened.anchor, channels, set->devices());
    } catch (const std::runtime_error&) {
      retire_it();
      close_retired();
      throw;
    }
    std::string cause = "a device did not take the anchor";
    if (std::ranges::includes(ready, set->devices())) {
      Replies replies;
      set->fill_with_zeroes(options_.share, replies);
      const Replies::Tally tally = replies.wait(kStep, [this](const Replies::Tally& so_far) {
        return std::ranges::includes(arenas_.lost_devices(), so_far.waiting);
      });
      if (tally.succeeded == set->devices()) return set;
      note_failures(tally);
      ready = tally.succeeded;
      if (!tally.failed.empty()) cause = engine::error_in(tally.failed.begin()->second).what();
    }
    retire_it();
    close_retired();
    failed.merge(without(set->devices(), ready));
    if (tries == kMostTries ||
        !survey.anchor.are_enough(without(survey.anchor.log_devices(), failed), survey.anchor.least)) {
      throw std::runtime_error(cause);
    }
  }
}

// Each in a commit of its own, by which the catalog knows which logs are copies of each other.
void JournalWriter::close_retired() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto idle = std::ranges::find_if(retired_, [](const auto& set) { return set->is_idle(); });
    if (idle == retired_.end()) return;
    const std::shared_ptr<LogSet> set = *idle;  // NOLINT(performance-unnecessary-copy-initialization): it unlocks.
    lock.unlock();
    Loop::wait_for([&] { return catalog_.journal.close_logs(set->usage()); });
    lock.lock();
    std::erase(retired_, set);
  }
}

void JournalWriter::tend_anchors(const JournalSurvey& survey) {
  if (Clock::now() < publish_at_ || (survey.anchor.snapshots.empty() && survey.anchor.logs.empty())) return;
  if (!anchors_.is_missing_from_some() && (survey.is_anchored || !membership_.leads())) return;
  publish_at_ = Clock::now() + std::min<std::chrono::milliseconds>(options_.lease, 5s);
  anchors_.publish();
  if (!anchors_.is_missing_from_some()) publish_at_ = {};
}

void JournalWriter::leave(const std::set<ReservationId>& damaged) {
  const auto is_damaged = [&damaged](const UsedLog& log) { return damaged.contains(log.id); };
  {
    const std::lock_guard lock(mutex_);
    if (current_ && std::ranges::any_of(current_->usage(), is_damaged)) retire(current_);
  }
  wake();
}

std::string JournalWriter::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

std::vector<JournalLog> JournalWriter::open_logs() const {
  const std::lock_guard lock(mutex_);
  return current_ ? current_->logs() : std::vector<JournalLog>();
}

}  // namespace crowfly::gateway
