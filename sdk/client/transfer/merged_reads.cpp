#include "sdk/client/transfer/merged_reads.h"

#include <algorithm>

#include "layout/plan.h"

namespace crowfly::client {
namespace {

// A shorter range is mostly copied out of its chunks anyway.
constexpr uint64_t kLeastUnmergedBytes = uint64_t{2} * layout::kChunkBytes;

bool is_short(const ReadRange& range) { return range.buffer.size() < kLeastUnmergedBytes; }

}  // namespace

bool MergedRead::absorb(const ReadRange& range) {
  const uint64_t bytes = std::max(bytes_, range.offset + range.buffer.size() - offset_);
  // A gap of less than a chunk adds no chunk to those that must be read.
  const bool is_near = range.offset < offset_ + bytes_ + layout::kChunkBytes;
  if (!is_near || !is_short(range) || bytes > layout::kMaxTransferBytes) return false;
  if (parts_.empty()) {
    if (!is_short({offset_, buffer_})) return false;
    parts_.push_back({offset_, buffer_});
  }
  parts_.push_back(range);
  bytes_ = bytes;
  return true;
}

uint64_t MergedRead::wanted_bytes() const {
  uint64_t bytes = 0;
  for (const ReadRange& part : parts_) bytes += part.buffer.size();
  return parts_.empty() ? bytes_ : bytes;
}

std::span<std::byte> MergedRead::buffer() {
  if (parts_.empty()) return buffer_;
  if (!memory_) memory_ = engine::aligned_bytes(bytes_);
  return {memory_.get(), bytes_};
}

void MergedRead::deliver() const {
  for (const ReadRange& part : parts_) {
    std::copy_n(&memory_[part.offset - offset_], part.buffer.size(), part.buffer.data());
  }
}

std::vector<MergedRead> merge_near(std::vector<ReadRange> ranges) {
  std::ranges::sort(ranges, {}, &ReadRange::offset);
  std::vector<MergedRead> reads;
  for (const ReadRange& range : ranges) {
    if (!range.buffer.empty() && (reads.empty() || !reads.back().absorb(range))) reads.emplace_back(range);
  }
  return reads;
}

}  // namespace crowfly::client
