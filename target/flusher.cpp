#include "target/flusher.h"

namespace crowfly::target {

void Flusher::add(uint16_t command_id) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(command_id);
  }
  ++unanswered_;
  const fabric::Command flush{.opcode = fabric::Opcode::flush};
  lane_.add({&flush, 1});
}

std::vector<Flusher::Ended> Flusher::take_ended() {
  const std::lock_guard lock(mutex_);
  if (!ended_.empty()) flag_.lower();
  unanswered_ -= ended_.size();
  return std::exchange(ended_, {});
}

void Flusher::run() {
  std::unique_lock lock(mutex_);
  const std::vector<uint16_t> served = std::exchange(waiting_, {});
  if (served.empty()) return;
  lock.unlock();
  const nvme::Status status = volume_.sync();
  lock.lock();
  for (const uint16_t command_id : served) ended_.push_back({command_id, status});
  flag_.raise();
}

}  // namespace crowfly::target
