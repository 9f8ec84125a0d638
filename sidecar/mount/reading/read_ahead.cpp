#include "sidecar/mount/reading/read_ahead.h"

#include <algorithm>

namespace crowfly::sidecar::mount {
namespace {

// The kernel splits a random read, and adds to it, so that it looks like a short run.
constexpr uint64_t kLeastRunBytes = 3 << 20;
constexpr uint64_t kLeastRunFromStartBytes = 512 << 10;
constexpr uint64_t kMaxAheadBytes = 12 << 20;
constexpr uint64_t kFairAheadBytes = 2 << 20;  // More only while this many blocks are left for others:
constexpr size_t kSparedBlocks = 6;
constexpr Instant kIdleBlockTime = 2s;

}  // namespace

std::vector<std::shared_ptr<Fetch>> ReadAhead::follow(uint64_t offset, uint64_t end) {
  const uint64_t length = end - offset;
  auto* run = std::ranges::find_if(runs_, [&](const Run& one) {
    const uint64_t slack = std::min(std::max(one.bytes, length), 2 * kBlockBytes);
    return one.bytes > 0 && offset <= one.end + slack && end + slack >= one.end;
  });
  if (run == runs_.end()) {
    run = std::ranges::min_element(runs_, {}, &Run::turn);
    *run = {};
  }
  *run = {std::max(run->end, end), run->bytes + length, run->fetched_to, ++turns_};
  const bool is_from_start = run->bytes == run->end && run->bytes > length;
  if (run->bytes < (is_from_start ? kLeastRunFromStartBytes : kLeastRunBytes)) return {};

  std::vector<std::shared_ptr<Fetch>> fetches;
  const uint64_t size = object_->info().size;
  const uint64_t until = std::min(size, run->end + std::min(2 * run->bytes, kMaxAheadBytes));
  run->fetched_to = std::max(run->fetched_to, layout::round_up(run->end, kBlockBytes));
  for (; run->fetched_to < until; run->fetched_to += kBlockBytes) {
    const uint64_t start = run->fetched_to;
    if (blocks_.contains(start)) continue;
    Block block = pool_.take(start - run->end < kFairAheadBytes ? 0 : kSparedBlocks);
    if (!block) break;
    const uint64_t bytes = std::min<uint64_t>(kBlockBytes, size - start);
    const auto begin = [object = object_, start, bytes](std::byte* memory, const std::stop_token& stop) {
      const ReadRange range{start, {memory, bytes}};
      return object->read({&range, 1}, stop);
    };
    fetches.push_back(std::make_shared<Fetch>(std::move(block), begin));
    blocks_.emplace(start, Ahead{fetches.back(), bytes, now()});
  }
  return fetches;
}

// A block is given up once all of it has been asked for, since the kernel then has it.
std::shared_ptr<Fetch> ReadAhead::take(uint64_t offset, uint64_t length) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(offset / kBlockBytes * kBlockBytes);
  if (found == blocks_.end()) return nullptr;
  std::shared_ptr<Fetch> fetch = found->second.fetch;
  found->second.touched_at = now();
  found->second.unread -= std::min(length, found->second.unread);
  if (found->second.unread == 0) blocks_.erase(found);
  return fetch;
}

void ReadAhead::read(uint64_t offset, size_t length, const Deliver& deliver, const Call& call) {
  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<Fetch>> fetches = follow(offset, offset + length);
  lock.unlock();
  for (const auto& fetch : fetches) fetch->start(call);

  const size_t first = std::min(length, kBlockBytes - offset % kBlockBytes);
  fetches = {take(offset, first)};
  if (first < length) fetches.push_back(take(offset + first, length - first));
  std::array<iovec, 2> parts{};
  if (std::ranges::count(fetches, nullptr) == std::ssize(fetches)) {
    read_exactly(offset, Call::buffer().first(length), call);
    parts[0] = {Call::buffer().data(), length};
    return deliver({parts.data(), 1});
  }
  for (size_t index = 0, done = 0; index < fetches.size(); ++index, done = first) {
    const std::span own = Call::buffer().subspan(done, index == 0 ? first : length - first);
    const std::byte* block = fetches[index] ? fetches[index]->wait(call) : nullptr;
    if (block == nullptr) read_exactly(offset + done, own, call);
    parts[index] = {block != nullptr ? const_cast<std::byte*>(block) + (offset + done) % kBlockBytes : own.data(),
                    own.size()};
  }
  object_->require_access(call.stop());
  deliver({parts.data(), fetches.size()});
}

void ReadAhead::read_exactly(uint64_t offset, std::span<std::byte> buffer, const Call& call) const {
  const ReadRange range{offset, buffer};
  object_->read({&range, 1}, call.stop())->finish();
}

void ReadAhead::drop_idle() {
  std::map<uint64_t, Ahead> ended_unlocked;
  const std::lock_guard lock(mutex_);
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto current = block++;
    if (now() - current->second.touched_at > kIdleBlockTime) ended_unlocked.insert(blocks_.extract(current));
  }
}

}  // namespace crowfly::sidecar::mount
