#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "sdk/engine/error.h"

namespace crowfly::gateway {

// How some work on each of several devices has ended, for a thread that may not want to wait for them all.
class Replies {
 public:
  struct Tally {
    std::set<layout::DeviceId> waiting;
    std::set<layout::DeviceId> succeeded;
    std::map<layout::DeviceId, std::exception_ptr> failed;
  };

  // It may be called after this is gone.
  engine::Done expect(layout::DeviceId device) {
    const std::lock_guard lock(state_->mutex);
    state_->tally.waiting.insert(device);
    return [state = state_, device](std::exception_ptr error) {
      const std::lock_guard held(state->mutex);
      state->tally.waiting.erase(device);
      if (error) {
        state->tally.failed[device] = std::move(error);
      } else {
        state->tally.succeeded.insert(device);
      }
      if (state->tally.waiting.empty()) state->ended.notify_one();
    };
  }

  // Until all have ended, or `gives_up`, which is asked after each `step`, says so.
  Tally wait(std::chrono::milliseconds step, const std::function<bool(const Tally&)>& gives_up) {
    for (;;) {
      std::unique_lock lock(state_->mutex);
      const bool has_ended = state_->ended.wait_for(lock, step, [this] { return state_->tally.waiting.empty(); });
      Tally tally = state_->tally;
      lock.unlock();
      if (has_ended || gives_up(tally)) return tally;
    }
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable ended;
    Tally tally;
  };

  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace crowfly::gateway
