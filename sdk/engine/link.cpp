#include "sdk/engine/link.h"

#include <algorithm>
#include <utility>

#include "layout/crc.h"
#include "platform/random.h"
#include "platform/thread.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackoff{50};
constexpr milliseconds kLongestBackoff{1'000};
constexpr std::chrono::minutes kOnAPoorPath{1};
constexpr int kMaxInterruptions = 2;
constexpr int kMostGraces = 10;
constexpr size_t kMaxSpareEntries = 256;
constexpr size_t kContendedQueueBytes = 512 << 10;

std::optional<uint64_t> epoch_in(const layout::LabelBlock& block) try {
  const auto label = layout::decode_label(block);
  return label ? std::optional(label->epoch) : std::nullopt;
} catch (const layout::UnsupportedError&) {
  return std::nullopt;
}

}  // namespace

void Summing::run() const {
  for (size_t at = 0; at < bytes.size(); at += chunk_bytes) {
    checksums[at / chunk_bytes] = layout::crc32c(bytes.subspan(at, std::min(chunk_bytes, bytes.size() - at)));
  }
}

Io Io::ping(Done done) {
  const auto block = std::make_shared<layout::LabelBlock>();
  return {.data = *block, .done = std::move(done), .storage = block, .is_ping = true, .goes_first = true};
}

Link::Link(Worker& worker, const layout::ClusterId& cluster, protocol::Device device)
    : worker_(worker),
      cluster_(cluster),
      device_(std::move(device)),
      window_(worker.options().connect.command_timeout),
      slow_(error(Fault::slow, "it is slower than the others")) {}

Link::~Link() {
  if (dialler_.joinable()) dialler_.join();
}

std::exception_ptr Link::error(Fault fault, const std::string& cause) const {
  return std::make_exception_ptr(Error(fault, device_.id, cause));
}

void Link::retarget(const layout::ClusterId& cluster, const protocol::Device& device) {
  if (cluster == cluster_ && device == device_) return;
  // A new access key brings a new host NQN, which only the next connection needs. Writes go on over this one.
  device_.host_nqn = device.host_nqn;
  const bool has_moved = cluster != cluster_ || device != device_;
  cluster_ = cluster;
  device_ = device;
  ++revision_;
  next_dial_ = {};
  down_ = nullptr;
  if (has_moved) disconnect("the gateway changed the paths to it");
  worker_.schedule(*this);
}

void Link::enqueue(Io io) {
  if (io.stop.stop_requested()) return io.done(stopped());
  if (io.stop.stop_possible()) worker_.check_stops_soon();
  if (io.fails_fast && down_) {
    if (!std::exchange(is_missed_, true)) worker_.schedule(*this);
    return io.done(down_);
  }
  if (io.fails_fast) {
    if (is_avoided()) return io.done(slow_);
    worker_.check_lateness_soon();
  }
  if (io.channel && io.channel->broken()) {
    return io.done(error(Fault::unreachable, "the connection to " + io.channel->controller().path + " broke"));
  }
  if (io.opcode == fabric::Opcode::flush) {
    flushes_waiting_.push_back(std::move(io));
  } else if (io.goes_first) {
    add_waiting(std::move(io));
  } else {
    const uint64_t first = io.offset_bytes / layout::kBlockBytes;
    const uint64_t end = first + (io.data.size() + io.deallocated_bytes) / layout::kBlockBytes;
    if (first < layout::kLabelAreaBlocks || end + layout::kLabelAreaBlocks > device_.blocks) {
      return io.done(error(Fault::out_of_bounds, "a layout names blocks " + std::to_string(first) + " to " +
                                                     std::to_string(end - 1) + ", which are not between its labels"));
    }
    add_waiting(std::move(io));
  }
  worker_.schedule(*this);
}

void Link::add_waiting(Io io) {
  if (spare_.empty()) spare_.emplace_front();
  const auto entry = spare_.begin();
  *entry = {std::move(io), entry, fair_queue_.current()};
  if (entry->io.goes_first) return waiting_.splice(waiting_.begin(), spare_, entry);
  if (waiting_.empty() && active_.empty()) fair_queue_.note_idle();
  if (!entry->io.data.empty())
    entry->start_tag = fair_queue_.take(entry->io.share, entry->io.data.size(), Clock::now());
  const auto before = std::find_if(waiting_.rbegin(), waiting_.rend(),
                                   [&](const Entry& one) { return one.start_tag <= entry->start_tag; });
  waiting_.splice(before.base(), spare_, entry);
}

void Link::open_channel(Opened opened) {
  openers_.push_back(std::move(opened));
  worker_.schedule(*this);
}

void Link::close_channel(const Channel& channel) {
  if (channel_.lock().get() == &channel) disconnect("a writer closed the controller");
}

void Link::cancel_all() {
  disconnect("the engine is stopping");
  fail_waiting(error(Fault::cancelled, "the engine is stopping"));
}

void Link::advance() {
  if (!connection_.queue) {
    if ((!waiting_.empty() || !openers_.empty() || is_missed_) && !dialler_.joinable()) start_dialling();
    return;
  }
  // A writer needs a controller that can be fenced. Reads stay on the kernel's until there is one.
  const bool is_attached = connection_.transport == fabric::Transport::attached;
  if (is_attached && !openers_.empty() && !dialler_.joinable()) start_dialling();
  submit();
  completions_.clear();
  connection_.queue->poll(completions_);
  if (!completions_.empty()) {
    last_used_ = Clock::now();
    silent_ticks_ = 0;
  }
  for (const fabric::Completion& completion : completions_) complete(completion);
  std::string failure = std::exchange(ping_failure_, {});
  if (failure.empty()) failure = connection_.queue->failure();
  if (!failure.empty()) {
    down_ = error(Fault::unreachable, failure);
    ++breaks_;
    if (const auto channel = channel_.lock()) channel->went_on_standby_ = connection_.queue->went_on_standby();
    return disconnect(failure);
  }
  if (leave_poor_path()) return;

  if (!openers_.empty() && !is_attached) {
    auto channel = channel_.lock();
    if (!channel) {
      const fabric::Controller& controller = connection_.queue->controller();
      channel_ = channel = std::make_shared<Channel>(
          worker_,
          protocol::Controller{device_.id, connection_.path, controller.host_nqn, controller.id, controller.head},
          device_.blocks, connection_.queue->limits().can_deallocate);
    }
    if (channel->broken()) return disconnect("a writer closed the controller");
    last_used_ = last_opened_ = Clock::now();
    for (const Opened& opened : std::exchange(openers_, {})) opened(channel, nullptr);
  }
  if (!completions_.empty() && !is_idle()) worker_.schedule(*this);
}

// Reads start again on the next controller. Writers cannot, so they are only told.
bool Link::leave_poor_path() {
  const bool is_poor = !connection_.queue->is_optimized() && device_.paths.size() > 1 && Clock::now() >= settled_until_;
  if (const auto channel = channel_.lock()) {
    channel->is_outdone_ = is_poor;
    return false;
  }
  if (!is_poor) return false;
  for (Entry& entry : active_) --entry.interruptions;
  disconnect("another path is better");
  return true;
}

void Link::check_stops() {
  // Gathered first, since whoever is answered may enqueue more.
  std::vector<Done> ended;
  bool any_may_stop = false;
  const auto take_if_stopped = [&](Io& io) {
    any_may_stop |= io.stop.stop_possible();
    if (!io.stop.stop_requested()) return false;
    ended.push_back(std::move(io.done));
    return true;
  };
  waiting_.remove_if([&](Entry& entry) { return take_if_stopped(entry.io); });
  // A flush has no buffer, and leaves nothing in doubt.
  std::erase_if(flushes_waiting_, take_if_stopped);
  std::erase_if(flushing_, take_if_stopped);

  const auto grace_ticks = worker_.options().stop_grace / kStopCheckInterval;
  bool must_close = false;
  silent_ticks_ = active_.empty() ? 0 : silent_ticks_ + 1;
  for (auto next = active_.begin(); next != active_.end();) {
    Entry& entry = *next++;
    if (entry.is_diverted || !entry.io.stop.stop_possible()) continue;
    any_may_stop = true;
    if (!entry.io.stop.stop_requested()) continue;
    if (give_up(entry)) {
      ended.push_back(std::exchange(entry.io.done, nullptr));
      if (entry.commands_in_flight == 0) active_.erase(entry.self);
    } else {
      const int ticks = ++entry.ticks_since_stop;
      must_close |= std::min(ticks, silent_ticks_) > grace_ticks || ticks > kMostGraces * grace_ticks;
    }
  }
  if (any_may_stop) worker_.check_stops_soon();
  if (must_close) {
    for (Entry& entry : active_) --entry.interruptions;  // This one is no fault of theirs.
    disconnect("it did not answer a call that was stopped, so its controller was closed");
  }
  for (const Done& done : ended) done(stopped());
}

// Sends no more of it. True if nothing touches its buffer now.
bool Link::give_up(Entry& entry) {
  entry.sent_bytes = entry.io.data.size();
  entry.error = stopped();
  entry.is_diverted = entry.io.is_ping ||  // Whose buffer is its own.
                      (entry.io.opcode == fabric::Opcode::read && connection_.queue->divert_reads(&entry));
  return entry.is_diverted || entry.commands_in_flight == 0;
}

void Link::submit() {
  fabric::Queue& queue = *connection_.queue;
  const fabric::Limits& limits = queue.limits();
  if (!is_flushing_ && !flushes_waiting_.empty() && commands_in_flight_ < limits.depth) {
    flushing_.swap(flushes_waiting_);
    is_flushing_ = true;
    queue.submit({.opcode = fabric::Opcode::flush});
    ++commands_in_flight_;
  }
  // What has been sent can no longer be put in order.
  const size_t queue_bytes =
      fair_queue_.is_contended() ? kContendedQueueBytes : worker_.priority() * Window::kLeastBytes;
  const auto now = Clock::now();
  for (; commands_in_flight_ < limits.depth; ++commands_in_flight_) {
    const bool is_new = active_.empty() || active_.back().sent_bytes == active_.back().io.data.size();
    if (is_new && waiting_.empty()) return;
    Entry& entry = is_new ? waiting_.front() : active_.back();
    const size_t own_bytes = entry.io.share.tenant_priority * Window::kLeastBytes;
    window_.limit_queue(entry.io.share.yields && (queue_bytes == 0 || own_bytes < queue_bytes) ? own_bytes
                                                                                               : queue_bytes);
    const size_t bytes =
        std::min<size_t>({entry.io.data.size() - entry.sent_bytes, limits.max_transfer_bytes, window_.command_bytes()});
    if (!window_.admits(bytes_in_flight_, bytes, now)) return;
    if (is_new) {
      active_.splice(active_.end(), waiting_, waiting_.begin());
      fair_queue_.begin(entry.start_tag);
      entry.io.summing.run();
      if (entry.io.is_ping) entry.io.offset_bytes = connection_.label_block * layout::kBlockBytes;
    }
    bytes_in_flight_ += bytes;
    entry.bytes_in_flight += bytes;
    entry.load = load_of(bytes_in_flight_);
    if (entry.commands_in_flight == 0) entry.sent_at = now;
    queue.submit({entry.io.opcode, entry.io.offset_bytes + entry.sent_bytes,
                  entry.io.data.subspan(entry.sent_bytes, bytes), &entry, entry.io.deallocated_bytes});
    entry.sent_bytes += bytes;
    ++entry.commands_in_flight;
  }
}

void Link::complete(const fabric::Completion& completion) {
  if (completion.outcome == fabric::Outcome::unknown) return;  // The queue broke; disconnect() settles it.
  if (completion.outcome == fabric::Outcome::declined) {       // The same, but it leaves nothing in doubt.
    if (completion.tag != nullptr) --static_cast<Entry*>(completion.tag)->commands_in_flight;
    return;
  }
  --commands_in_flight_;
  std::exception_ptr failure;
  if (completion.outcome != fabric::Outcome::done) {
    failure = error(completion.outcome == fabric::Outcome::no_space ? Fault::no_space : Fault::device_error,
                    completion.cause);
  }
  if (completion.tag == nullptr) {
    if (failure) {
      // It may have lost any writer's completed writes, and the next Flush would not say so.
      if (const auto channel = channel_.lock()) channel->close();
      for (Io& io : std::exchange(flushes_waiting_, {})) flushing_.push_back(std::move(io));
    }
    is_flushing_ = false;
    for (const Io& io : std::exchange(flushing_, {})) io.done(failure);
    return;
  }
  Entry& entry = *static_cast<Entry*>(completion.tag);
  if (failure) entry.error = failure;
  // A target keeps its controllers when a drive behind it dies.
  if (failure && entry.io.is_ping) ping_failure_ = completion.cause;
  note_timing(entry);
  if (--entry.commands_in_flight > 0 || entry.sent_bytes < entry.io.data.size()) return;
  if (!entry.error && entry.io.is_ping && !entry.is_diverted) check_label(entry);
  if (!entry.error && !entry.io.goes_first) {
    worker_.count(connection_.transport, entry.io.data.size());
    if (entry.io.opcode == fabric::Opcode::read) worker_.hedges().earn(entry.io.data.size());
  }
  const Entry ended = std::move(entry);
  spare_.splice(spare_.begin(), active_, ended.self);
  if (spare_.size() > kMaxSpareEntries) spare_.pop_back();
  if (!ended.is_diverted) ended.io.done(ended.error);
}

// A target can put another drive behind a namespace without dropping its controllers.
void Link::check_label(Entry& ping) {
  const auto& block = *std::static_pointer_cast<layout::LabelBlock>(ping.io.storage);
  if (layout::is_label_of(block, cluster_, device_.id)) {
    if (ping.io.channel) ping.io.channel->label_epoch_ = epoch_in(block).value_or(Channel::kNoEpoch);
    return;
  }
  ping_failure_ = connection_.path + " no longer has its label; check what the target exports there";
  ping.error = error(Fault::unreachable, ping_failure_);
}

// A completion does not say which of the entry's commands it is, so each counts as an equal share.
void Link::note_timing(Entry& entry) {
  const size_t bytes = entry.bytes_in_flight / entry.commands_in_flight;
  entry.bytes_in_flight -= bytes;
  bytes_in_flight_ -= bytes;
  if (entry.io.opcode == fabric::Opcode::deallocate) return;
  window_.completed(bytes, entry.sent_at, last_used_);
  standing_.note_latency(last_used_ - entry.sent_at, entry.load);
}

void Link::disconnect(const std::string& cause) {
  if (!connection_.queue) return;
  worker_.unwatch(connection_.queue->descriptor());
  worker_.set_file(device_.id, nullptr);
  connection_.queue.reset();
  commands_in_flight_ = 0;
  bytes_in_flight_ = 0;
  is_flushing_ = false;
  if (const auto channel = std::exchange(channel_, {}).lock()) channel->broken_ = true;
  patient_until_ = Clock::now() + worker_.options().reconnect_wait;

  active_.remove_if([](const Entry& entry) { return entry.is_diverted; });
  for (Entry& entry : active_) {
    if (entry.io.in_doubt != nullptr && entry.commands_in_flight > 0) *entry.io.in_doubt = true;
    entry.sent_bytes = entry.commands_in_flight = entry.bytes_in_flight = 0;
    entry.error = nullptr;
    ++entry.interruptions;
  }
  // Reads start again on the next controller. Writes may not.
  waiting_.splice(waiting_.begin(), active_);
  std::vector<Io> lost = std::exchange(flushing_, {});
  for (Io& io : std::exchange(flushes_waiting_, {})) lost.push_back(std::move(io));
  waiting_.remove_if([&](Entry& entry) {
    const bool is_lost = entry.io.channel || entry.io.stop.stop_requested() || (entry.io.fails_fast && down_) ||
                         entry.interruptions > kMaxInterruptions;
    if (is_lost) lost.push_back(std::move(entry.io));
    return is_lost;
  });
  for (const Io& io : lost) io.done(io.stop.stop_requested() ? stopped() : error(Fault::unreachable, cause));
  worker_.schedule(*this);
}

void Link::start_dialling() {
  if (Clock::now() < next_dial_) return worker_.schedule_all_at(next_dial_);
  is_missed_ = false;
  dialled_at_ = Clock::now();
  worker_.make_room_for_a_controller();
  const Purpose purpose{worker_.index() + breaks_, /*only_reads=*/openers_.empty()};
  dialler_ = platform::start_thread(
      "crowfly-dial", [this, cluster = cluster_, device = device_, revision = revision_, purpose] {
        auto connection = std::make_shared<Connection>();
        std::exception_ptr failure;
        try {
          *connection = dial(cluster, device, worker_.options(), purpose);
        } catch (const Error&) {
          failure = std::current_exception();
        }
        worker_.post([this, connection = std::move(connection), failure = std::move(failure), revision] {
          dialled(std::move(*connection), failure, revision);
        });
      });
}

void Link::dialled(Connection connection, const std::exception_ptr& failure, uint64_t revision) {
  dialler_.join();
  worker_.schedule(*this);
  if (revision != revision_) return;
  const auto now = Clock::now();
  down_ = connection_.queue ? nullptr : failure;
  if (failure) {
    backoff_ = std::clamp(backoff_ * 2, kFirstBackoff, kLongestBackoff);
    next_dial_ = now + platform::jittered(backoff_);
    if (connection_.queue) return fail_openers(failure);
    if (now >= patient_until_) return fail_waiting(failure);
    for (const Done& done : take_fail_fast()) done(failure);
    return;
  }
  for (Entry& entry : active_) --entry.interruptions;  // Those on the kernel's device, if any.
  disconnect("a writer opened a controller");
  backoff_ = {};
  is_missed_ = false;
  last_used_ = last_opened_ = now;
  connection_ = std::move(connection);
  settled_until_ = connection_.queue->is_optimized() ? now : now + kOnAPoorPath;
  worker_.set_file(device_.id, connection_.queue->file());
  worker_.watch(connection_.queue->descriptor(), *this);
}

std::vector<Done> Link::take_fail_fast() {
  std::vector<Done> taken;
  waiting_.remove_if([&taken](Entry& entry) {
    if (entry.io.fails_fast) taken.push_back(std::move(entry.io.done));
    return entry.io.fails_fast;
  });
  return taken;
}

void Link::fail_waiting(const std::exception_ptr& failure) {
  for (const Entry& entry : std::exchange(waiting_, {})) entry.io.done(failure);
  fail_openers(failure);
}

void Link::fail_openers(const std::exception_ptr& failure) {
  for (const Opened& opened : std::exchange(openers_, {})) opened(nullptr, failure);
}

}  // namespace crowfly::engine
