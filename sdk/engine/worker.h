#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "platform/descriptor.h"
#include "sdk/engine/bounce_pool.h"
#include "sdk/engine/chunk_cache.h"
#include "sdk/engine/chunk_source.h"
#include "sdk/engine/engine.h"
#include "sdk/engine/link.h"
#include "sdk/engine/slice_pool.h"

namespace crowfly::engine {

// An engine thread, with a link of its own to each device, which make it the fabric's chunk source. But for post(),
// is_this_thread(), file_of(), its priority and its totals, only that thread calls it.
class Worker final : public ChunkSource {
 public:
  Worker(Options options, size_t index);
  ~Worker() override;

  void post(std::function<void()> task);
  bool is_this_thread() const { return thread_.get_id() == std::this_thread::get_id(); }
  // Null unless its link to the device is a local file, and open.
  std::shared_ptr<const fabric::DeviceFile> file_of(layout::DeviceId device) const;
  uint64_t bytes_moved(fabric::Transport transport) const { return bytes_moved_[static_cast<size_t>(transport)]; }
  uint64_t bytes_recovered() const { return bytes_recovered_; }
  uint64_t bytes_steered() const { return bytes_steered_; }
  uint64_t bytes_hedged() const { return bytes_hedged_; }
  void set_priority(uint32_t priority) { priority_ = priority; }
  uint32_t priority() const { return priority_; }

  void set_devices(const protocol::DeviceList& list);
  const layout::ClusterId& cluster() const { return cluster_; }
  void enqueue(layout::DeviceId device, Io io);
  void read_stored(const StoredRead& read, Done done);
  void open_channel(layout::DeviceId device, Link::Opened opened);
  void close_channel(const Channel& channel);
  BouncePool& bounces() { return bounces_; }
  SlicePool& slices() { return slices_; }
  void count_recovered(uint64_t bytes) { bytes_recovered_ += bytes; }
  void count_steered(uint64_t bytes) { bytes_steered_ += bytes; }

  void fetch(const ChunkRequest& request, Done done) override;
  uint64_t block_bytes() const override { return layout::kBlockBytes; }
  void note_failure(const layout::BlobVersion& blob, const std::exception_ptr& error) override;
  bool avoids(layout::DeviceId device) override;
  Clock::duration longest_wait(layout::DeviceId device) const override { return links_.at(device)->longest_wait(); }

  // What links need of it.
  const Options& options() const { return options_; }
  void schedule(Link& link);
  size_t index() const { return index_; }
  void check_stops_soon();
  void check_lateness_soon();
  Patience patience() const;
  HedgeBudget& hedges() { return hedges_; }
  void count_hedge(uint64_t bytes);
  void schedule_all_at(Clock::time_point time) { next_timer_ = std::min(next_timer_, time); }
  void watch(int descriptor, Link& link);
  void unwatch(int descriptor);
  void set_file(layout::DeviceId device, std::shared_ptr<const fabric::DeviceFile> file);
  void make_room_for_a_controller();
  void count(fabric::Transport transport, uint64_t bytes) { bytes_moved_[static_cast<size_t>(transport)] += bytes; }

 private:
  void run();
  void wait();
  void run_timers();
  std::exception_ptr refusal(layout::DeviceId device) const;
  void check_stops();
  void check_lateness();

  std::stop_source ended_;  // Ends the links' dialling.
  Options options_;
  const size_t index_;
  platform::Descriptor epoll_;
  platform::Descriptor doorbell_;
  std::array<std::atomic<uint64_t>, 4> bytes_moved_{};
  std::atomic<uint64_t> bytes_recovered_ = 0;
  std::atomic<uint64_t> bytes_steered_ = 0;
  std::atomic<uint64_t> bytes_hedged_ = 0;
  std::atomic<uint32_t> priority_ = 0;

  std::mutex mutex_;
  std::vector<std::function<void()>> inbox_;
  bool asleep_ = false;

  mutable std::mutex files_mutex_;
  std::map<layout::DeviceId, std::shared_ptr<const fabric::DeviceFile>> files_;

  bool stopping_ = false;
  layout::ClusterId cluster_;
  BouncePool bounces_;
  SlicePool slices_;
  std::map<layout::DeviceId, std::unique_ptr<Link>> links_;
  std::vector<Link*> scheduled_;
  Clock::time_point next_timer_ = Clock::time_point::max();
  Clock::time_point next_stop_check_ = Clock::time_point::max();
  Clock::time_point next_lateness_check_ = Clock::time_point::max();
  Clock::time_point polls_until_;
  HedgeBudget hedges_;
  std::thread thread_;
};

// Always the same worker for a device, so that its writers share one controller, and their Flushes.
inline Worker& writer_of(layout::DeviceId device, const std::vector<std::unique_ptr<Worker>>& workers) {
  return *workers[number(device) % workers.size()];
}

}  // namespace crowfly::engine
