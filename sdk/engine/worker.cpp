#include "sdk/engine/worker.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "platform/thread.h"

namespace crowfly::engine {
namespace {

constexpr std::string_view kCannotWait = "the engine cannot wait for events";

}  // namespace

Worker::Worker(Options options, size_t index)
    : options_(std::move(options)),
      index_(index),
      epoll_(epoll_create1(EPOLL_CLOEXEC), kCannotWait),
      doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), kCannotWait) {
  // Edge-triggered, so the doorbell never needs to be read.
  epoll_event event{.events = EPOLLIN | EPOLLET};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, doorbell_.get(), &event) != 0) platform::throw_system_error(kCannotWait);
  options_.connect.stop = ended_.get_token();
  thread_ = platform::start_thread("crowfly-engine", [this] { run(); });
}

Worker::~Worker() {
  post([this] { stopping_ = true; });
  thread_.join();
}

void Worker::post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  inbox_.push_back(std::move(task));
  const bool wake = std::exchange(asleep_, false);
  lock.unlock();
  if (wake) eventfd_write(doorbell_.get(), 1);
}

void Worker::run() {
  std::vector<std::function<void()>> tasks;
  std::vector<Link*> due;
  while (!stopping_) {
    wait();
    {
      const std::lock_guard lock(mutex_);
      asleep_ = false;
      tasks.swap(inbox_);
    }
    if (!tasks.empty() || !scheduled_.empty()) polls_until_ = Clock::now() + options_.busy_poll;
    for (const auto& task : tasks) task();
    tasks.clear();
    if (Clock::now() >= next_timer_) run_timers();
    due.swap(scheduled_);
    for (Link* link : due) link->advance();
    due.clear();
    const auto now = Clock::now();
    if (now >= next_stop_check_) check_stops();
    if (now >= next_lateness_check_) check_lateness();
  }
  for (const auto& [id, link] : links_) link->cancel_all();
  ended_.request_stop();
}

void Worker::wait() {
  int timeout_ms = 0;
  const auto now = Clock::now();
  if (scheduled_.empty() && now >= polls_until_) {
    const std::lock_guard lock(mutex_);
    asleep_ = inbox_.empty();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::min({next_timer_, next_stop_check_, next_lateness_check_}) - now);
    if (asleep_) timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  for (int i = 0; i < count; ++i) {
    if (events[i].data.ptr != nullptr) schedule(*static_cast<Link*>(events[i].data.ptr));
  }
}

void Worker::run_timers() {
  next_timer_ = Clock::time_point::max();
  const auto now = Clock::now();
  for (const auto& [id, link] : links_) {
    if (link->is_closable() && link->is_idle() && now - link->last_used() >= options_.idle_timeout) {
      link->disconnect("it was idle");
    }
    if (link->could_share_since(now - options_.idle_timeout)) link->disconnect("the kernel's controller will do");
    schedule(*link);
  }
  schedule_all_at(now + options_.idle_timeout / 4);
}

void Worker::check_stops_soon() {
  if (next_stop_check_ == Clock::time_point::max()) next_stop_check_ = Clock::now() + kStopCheckInterval;
}

void Worker::check_stops() {
  next_stop_check_ = Clock::time_point::max();
  for (const auto& [id, link] : links_) link->check_stops();
}

void Worker::check_lateness_soon() {
  if (next_lateness_check_ != Clock::time_point::max() || options_.hedge_after.count() == 0) return;
  next_lateness_check_ = Clock::now() + Clock::duration(options_.hedge_after) / 4;
}

void Worker::check_lateness() {
  next_lateness_check_ = Clock::time_point::max();
  const Patience due = patience();
  for (const auto& [id, link] : links_) link->check_lateness(due);
}

Patience Worker::patience() const {
  std::vector<Clock::duration> latencies;
  for (const auto& [id, link] : links_) {
    if (const auto latency = link->standing().unit_latency()) latencies.push_back(*latency);
  }
  if (latencies.empty()) return {options_.hedge_after};
  const auto median = latencies.begin() + (std::ssize(latencies) - 1) / 2;
  std::ranges::nth_element(latencies, median);
  return {options_.hedge_after, *median};
}

void Worker::count_hedge(uint64_t bytes) {
  hedges_.spend(bytes);
  bytes_hedged_ += bytes;
}

void Worker::fetch(const ChunkRequest& request, Done done) {
  const layout::Extent& extent = request.extent();
  enqueue(extent.device, {fabric::Opcode::read, extent.offset_bytes() + request.offset, request.into, std::move(done),
                          request.stop, request.fails_fast, request.share});
}

void Worker::read_stored(const StoredRead& read, Done done) {
  const layout::DeviceId device = read.range.device;
  if (read.range.cluster != cluster_) {
    return done(std::make_exception_ptr(Error(Fault::unknown_device, device, "it is another cluster's")));
  }
  enqueue(device,
          {fabric::Opcode::read, read.range.device_offset(), read.into, std::move(done), read.stop, read.fails_fast});
}

void Worker::note_failure(const layout::BlobVersion& blob, const std::exception_ptr& error) {
  if (options_.on_damage && error_in(error).shows_damage()) options_.on_damage(blob);
}

bool Worker::avoids(layout::DeviceId device) {
  const auto found = links_.find(device);
  return found != links_.end() && found->second->is_avoided();
}

void Worker::schedule(Link& link) {
  if (std::find(scheduled_.begin(), scheduled_.end(), &link) == scheduled_.end()) scheduled_.push_back(&link);
}

void Worker::watch(int descriptor, Link& link) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &link}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    link.disconnect("the engine cannot wait for it: " + std::generic_category().message(errno));
    link.cancel_all();
  }
  schedule_all_at(Clock::now() + options_.idle_timeout / 4);
}

void Worker::unwatch(int descriptor) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

void Worker::set_file(layout::DeviceId device, std::shared_ptr<const fabric::DeviceFile> file) {
  const std::lock_guard lock(files_mutex_);
  files_[device] = std::move(file);
}

std::shared_ptr<const fabric::DeviceFile> Worker::file_of(layout::DeviceId device) const {
  const std::lock_guard lock(files_mutex_);
  const auto found = files_.find(device);
  return found == files_.end() ? nullptr : found->second;
}

void Worker::make_room_for_a_controller() {
  std::vector<Link*> idle;
  size_t open = 0;
  for (const auto& [id, link] : links_) {
    if (!link->is_closable()) continue;
    ++open;
    if (link->is_idle()) idle.push_back(link.get());
  }
  std::sort(idle.begin(), idle.end(), [](const Link* a, const Link* b) { return a->last_used() < b->last_used(); });
  for (Link* link : idle) {
    if (open-- < std::max<size_t>(1, options_.max_controllers / options_.threads)) break;
    link->disconnect("too many controllers are open");
  }
}

void Worker::set_devices(const protocol::DeviceList& list) {
  cluster_ = list.cluster.id;
  std::map<layout::DeviceId, protocol::Device> devices;
  for (const auto& [id, link] : links_) devices[id] = {.id = id};  // One that is no longer listed has no paths.
  for (const protocol::Device& device : list.devices) devices[device.id] = device;
  for (const auto& [id, device] : devices) {
    auto& link = links_[id];
    if (link) {
      link->retarget(list.cluster.id, device);
    } else {
      link = std::make_unique<Link>(*this, list.cluster.id, device);
    }
  }
}

std::exception_ptr Worker::refusal(layout::DeviceId device) const {
  if (stopping_) return std::make_exception_ptr(Error(Fault::cancelled, device, "the engine is stopping"));
  if (links_.contains(device)) return nullptr;
  return std::make_exception_ptr(Error(Fault::unknown_device, device, "it is not in the gateway's device list"));
}

void Worker::enqueue(layout::DeviceId device, Io io) {
  if (const auto error = refusal(device)) return io.done(error);
  links_[device]->enqueue(std::move(io));
}

void Worker::open_channel(layout::DeviceId device, Link::Opened opened) {
  if (const auto error = refusal(device)) return opened(nullptr, error);
  links_[device]->open_channel(std::move(opened));
}

void Worker::close_channel(const Channel& channel) { links_.at(channel.controller().device)->close_channel(channel); }

}  // namespace crowfly::engine
