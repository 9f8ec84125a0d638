#pragma once

// 1. A controller's id stays taken until every one of its queues has left.
// 2. A queue leaves only from the thread that runs its commands, after the last of them.
// 3. When the admin queue leaves, the I/O queues are cut and no new one may join.
// So once a Connect is told that a controller is gone, that controller will never write again. Fencing rests on this.

#include <atomic>
#include <list>
#include <map>
#include <mutex>

#include "target/stream.h"
#include "target/volume.h"

namespace crowfly::target {

struct Controller {
  uint16_t id = 0;
  std::string host_nqn;
  Volume* volume = nullptr;  // Null for a discovery controller, which no I/O queue can join.
  int admin_socket = -1;
  Access access = Access::none;
  std::chrono::milliseconds keep_alive_timeout{};
  std::atomic<platform::Clock::time_point> last_command;
  std::atomic<uint32_t> configuration = 0;  // The CC property.
  std::map<uint16_t, Stream*> queues;       // By queue id. Guarded by the lock of Controllers.

  bool is_enabled() const { return NVME_CC_EN(configuration.load()) != 0; }
};

// What a command is answered with.
struct Answer {
  nvme::Status status = 0;
  uint64_t result = 0;
};

// The subsystems of a target and their live controllers. Any thread may use it.
class Controllers {
 public:
  // `options` must outlive it. Throws std::runtime_error.
  explicit Controllers(const Options& options);

  const std::list<Volume>& volumes() const { return volumes_; }

  struct Joined {
    Answer answer;
    Controller* controller = nullptr;  // Null if refused; otherwise valid until leave().
  };
  // Runs a Connect command that came on `stream`.
  Joined join(const nvme::Capsule& connect, const nvmf_connect_data& data, Stream& stream);
  void leave(Controller& controller, uint16_t queue_id);

  void cut_io_queues(Controller& controller);
  // Cuts every controller whose host has been silent for its keep-alive timeout.
  void expire(platform::Clock::time_point now);

 private:
  Joined create(const nvme::Capsule& connect, Volume* volume, const std::string& host_nqn, Stream& stream);
  Joined attach(const nvme::Capsule& connect, uint16_t id, Volume& volume, const std::string& host_nqn, Stream& stream);

  const Options& options_;
  std::list<Volume> volumes_;
  std::mutex mutex_;
  std::map<uint16_t, Controller> live_;
  uint16_t last_id_ = 0;
};

}  // namespace crowfly::target
