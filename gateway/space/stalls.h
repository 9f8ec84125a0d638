#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>

#include "layout/ids.h"
#include "platform/async/future.h"
#include "sdk/engine/progress.h"

namespace crowfly::gateway {

// Stalls are counted in these samples, so that time for which this process did not run is not held against a device.
inline constexpr std::chrono::milliseconds kStallSampleInterval{250};

// Tells when one controller has stopped completing its writes, or its Flushes.
class StallMeter {
 public:
  engine::Progress& progress() { return progress_; }
  void sample();  // One thread at a time may call this, and was_late().
  bool was_late() const { return late_for_ > 0; }
  bool is_stalled() const { return is_stalled_; }

  // An upload would be lost if the controller were closed. That holds for a few samples, unless it is said again.
  void pin();
  bool is_pinned() const { return pinned_for_ > 0; }

 private:
  struct Silence {
    int sample(const engine::Progress::Count& count);

    uint64_t ended = 0;
    int samples = 0;
  };

  engine::Progress progress_;
  Silence writes_;
  Silence flushes_;
  int late_for_ = 0;
  std::atomic<bool> is_stalled_ = false;
  std::atomic<int> pinned_for_ = 0;
};

// Tells uploads that a controller is late, which comes well before it counts as stalled. Any thread may call it.
class StallListeners {
 public:
  // It is given every device that was late recently, since those are no better to move to.
  using Listener = std::function<void(const std::set<layout::DeviceId>& late)>;

  // The listener is called on this thread, for as long as the result lives.
  std::shared_ptr<void> add(Listener listener);
  void notify(const std::set<layout::DeviceId>& late);

 private:
  struct Entry {
    std::shared_ptr<Executor> home;
    std::shared_ptr<Listener> listener;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace crowfly::gateway
