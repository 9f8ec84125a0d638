#include "sidecar/s3/memory.h"

#include "http/waiting.h"

namespace crowfly::sidecar::s3 {
namespace {

constexpr std::chrono::milliseconds kWaitStep{5};
constexpr std::chrono::seconds kLongestWait{25};  // Some clients give up after 30 s.
constexpr size_t kFrontOfTheLine = 16;
constexpr std::chrono::seconds kLongestStandstill{2};

}  // namespace

Memory::Share::Share(Share&& other) noexcept
    : memory_(std::exchange(other.memory_, nullptr)), bytes_(other.bytes_), storage_(std::move(other.storage_)) {}

Memory::Share& Memory::Share::operator=(Share&& other) noexcept {
  std::swap(memory_, other.memory_);
  std::swap(bytes_, other.bytes_);
  std::swap(storage_, other.storage_);
  return *this;
}

Memory::Share::~Share() {
  if (memory_ == nullptr) return;
  const std::lock_guard lock(memory_->mutex_);
  memory_->used_bytes_ -= bytes_;
  if (storage_ && bytes_ == kBlockBytes) memory_->idle_blocks_.push_back(std::move(storage_));
}

void Memory::Share::resize(size_t bytes) {
  const std::lock_guard lock(memory_->mutex_);
  memory_->used_bytes_ += bytes - std::exchange(bytes_, bytes);
  memory_->free_idle_blocks();
}

Memory::Wait::Wait(Memory& memory) : memory_(memory), began_(std::chrono::steady_clock::now()) {
  const std::lock_guard lock(memory_.mutex_);
  ticket_ = memory_.waiters_.empty() ? 0 : *memory_.waiters_.rbegin() + 1;
  memory_.waiters_.insert(ticket_);
}

Memory::Wait::~Wait() {
  const std::lock_guard lock(memory_.mutex_);
  memory_.waiters_.erase(ticket_);
}

bool Memory::Wait::is_near_the_front() const {
  const std::lock_guard lock(memory_.mutex_);
  const std::set<uint64_t>& line = memory_.waiters_;
  return line.size() <= kFrontOfTheLine || ticket_ < *std::next(line.begin(), kFrontOfTheLine);
}

Task<bool> Memory::Wait::again(const std::stop_token& stop) {
  const auto now = std::chrono::steady_clock::now();
  if (now - began_ > kLongestWait || now - memory_.last_progress_.load() > kLongestStandstill) co_return false;
  co_await http::pause(kWaitStep);
  co_return !stop.stop_requested();
}

bool Memory::charge(size_t bytes, Claim claim) {
  const size_t quarters = claim == Claim::need ? 4 : claim == Claim::speed ? 3 : 2;
  if (used_bytes_ + bytes > budget_bytes_ / 4 * quarters || (claim != Claim::need && !waiters_.empty())) return false;
  used_bytes_ += bytes;
  return true;
}

void Memory::free_idle_blocks() {
  while (!idle_blocks_.empty() && used_bytes_ + idle_blocks_.size() * kBlockBytes > budget_bytes_) {
    idle_blocks_.pop_back();
  }
}

std::optional<Memory::Share> Memory::reserve(size_t bytes, Claim claim) {
  std::unique_lock lock(mutex_);
  if (!charge(bytes, claim)) return std::nullopt;
  free_idle_blocks();
  lock.unlock();
  return Share(*this, bytes);
}

std::optional<Memory::Share> Memory::buffer(size_t bytes, Claim claim) {
  if (bytes > kBlockBytes / 4) bytes = kBlockBytes;
  std::unique_lock lock(mutex_);
  if (!charge(bytes, claim)) return std::nullopt;
  Share share(*this, bytes);
  if (bytes == kBlockBytes && !idle_blocks_.empty()) {
    share.storage_ = std::move(idle_blocks_.back());
    idle_blocks_.pop_back();
  }
  free_idle_blocks();
  lock.unlock();
  if (!share.storage_) share.storage_ = engine::aligned_bytes(bytes);
  return share;
}

}  // namespace crowfly::sidecar::s3
