#include "gateway/catalog/recent_lookups.h"

#include <utility>

namespace crowfly::gateway {
namespace {

constexpr size_t kMaxShardsKept = 256;

size_t hash_of(const RecentLookups::Question& question) {
  const std::hash<std::string> hash;
  return (hash(question.name.bucket) * 31 + hash(question.name.key)) * 31 + question.selection.first % 65'521;
}

size_t shards_in(const layout::Layout& layout) {
  size_t shards = 0;
  for (const layout::Piece& piece : layout.pieces) {
    for (const layout::Segment& segment : piece.segments) shards += segment.shards.size();
  }
  return shards;
}

}  // namespace

std::optional<Resolved> RecentLookups::find(const Question& question, uint64_t era) {
  Slot& slot = slots_[hash_of(question) % slots_.size()];
  std::unique_lock lock(slot.mutex);
  const std::shared_ptr<const Entry> entry = slot.era == era ? slot.entry : nullptr;
  lock.unlock();
  if (!entry || entry->question != question || !question.name.bucket.admits(entry->answer.bucket.id))
    return std::nullopt;
  return entry->answer;
}

void RecentLookups::add(const Question& question, uint64_t era, const Resolved& answer) {
  if (shards_in(answer.layout) > kMaxShardsKept) return;
  const size_t hash = hash_of(question);
  Slot& slot = slots_[hash % slots_.size()];
  const std::lock_guard lock(slot.mutex);
  // Only what is asked for twice running is worth a copy.
  if (std::exchange(slot.hash, hash) != hash) return;
  slot.era = era;
  slot.entry = std::make_shared<Entry>(Entry{question, answer});
}

}  // namespace crowfly::gateway
