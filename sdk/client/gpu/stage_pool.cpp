#include "sdk/client/gpu/stage_pool.h"

#include <sys/mman.h>

#include <new>

#include "platform/fork.h"
#include "sdk/client/clock.h"

namespace crowfly::client {
namespace {

std::byte* map_stage() {
  // Shared, so that a fork cannot move its pages from under the GPU or the NIC.
  void* memory = mmap(nullptr, kStageBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

}  // namespace

GpuStage::GpuStage() : memory_(map_stage()), registered_(bytes()) {}

void GpuStage::Unmap::operator()(std::byte* memory) const { munmap(memory, kStageBytes); }

void GpuStage::pin(const cuda::Driver& driver) {
  if (!is_pinned_) driver.pin(bytes());
  is_pinned_ = true;
}

StagePool& StagePool::get() { return platform::of_this_process<StagePool>(); }

void StagePool::GiveBack::operator()(GpuStage* stage) const {
  StagePool& pool = get();
  const std::lock_guard lock(pool.mutex_);
  pool.free_.push_back(stage);
  pool.changed_.notify_all();
}

StagePool::Held StagePool::take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto place = waiting_.insert(waiting_.end(), next_ticket_++);
  changed_.wait(lock, stop, [&] { return waiting_.front() == *place && held_locked() < kMaxStages; });
  waiting_.erase(place);
  changed_.notify_all();
  throw_if_stopped(stop);
  return take_locked();
}

StagePool::Held StagePool::try_take() {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() && held_locked() < kMaxStages ? take_locked() : nullptr;
}

StagePool::Held StagePool::take_locked() {
  if (free_.empty()) {
    free_.reserve(kMaxStages);  // So that giving one back cannot fail.
    return Held(&stages_.emplace_back());
  }
  Held stage(free_.back());
  free_.pop_back();
  return stage;
}

size_t StagePool::held() const {
  const std::lock_guard lock(mutex_);
  return held_locked();
}

size_t StagePool::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

}  // namespace crowfly::client
