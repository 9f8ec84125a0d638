#include "gateway/recovery/frames.h"

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "layout/cipher.h"
#include "platform/text.h"

namespace crowfly::gateway {
namespace {

using layout::kBlockBytes;
using layout::kTagBytes;

constexpr size_t kMarkBytes = 8;
constexpr size_t kHeadBytes = kMarkBytes + sizeof(uint32_t);
constexpr uint64_t kWindowBlocks = 1'024;
constexpr uint64_t kLongestGapBlocks = 16'384;  // Past this, the rest is taken to be unused.

// The random end of its id.
std::string_view mark_of(const JournalLog& log) { return log.id.raw().substr(ReservationId::kBytes - kMarkBytes); }

}  // namespace

uint64_t frame_blocks(size_t record_bytes) {
  return layout::divide_up(kHeadBytes + record_bytes + kTagBytes, kBlockBytes);
}

std::vector<std::byte> encode_frame(const JournalLog& log, uint64_t first_block, std::string_view records) {
  std::vector<std::byte> frame(frame_blocks(records.size()) * kBlockBytes);
  std::ranges::copy(platform::bytes_of(mark_of(log)), frame.begin());
  boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(&frame[kMarkBytes]), records.size());
  const layout::Tag tag = layout::Cipher(log.key).encrypt(first_block, platform::bytes_of(records), &frame[kHeadBytes]);
  std::ranges::copy(tag, &frame[kHeadBytes + records.size()]);
  return frame;
}

LogScan scan_log(const JournalLog& log, uint64_t first_block,
                 const std::function<void(const layout::Extent&, std::span<std::byte>)>& read,
                 const std::function<void(std::string_view records)>& take) {
  const uint64_t end = log.blocks();
  std::vector<std::byte> window;
  uint64_t window_start = 0;
  const auto blocks_at = [&](uint64_t block, uint64_t count) {
    if ((block + count - window_start) * kBlockBytes > window.size()) {
      window_start = block;
      window.resize(std::min(std::max(count, kWindowBlocks), end - block) * kBlockBytes);
      std::span rest(window);
      for (const layout::Extent& extent : log.extents_of(block, window.size() / kBlockBytes)) {
        read(extent, rest.first(extent.blocks * kBlockBytes));
        rest = rest.subspan(extent.blocks * kBlockBytes);
      }
    }
    return std::span<const std::byte>(window).subspan((block - window_start) * kBlockBytes, count * kBlockBytes);
  };

  layout::Cipher cipher(log.key);
  std::string records;
  LogScan scan{first_block, first_block};
  for (uint64_t block = first_block; block < std::min(end, scan.end_block + kLongestGapBlocks); ++block) {
    const std::string_view head = platform::chars_of(blocks_at(block, 1));
    const uint32_t bytes = boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&head[kMarkBytes]));
    if (!head.starts_with(mark_of(log)) || frame_blocks(bytes) > end - block) continue;
    const std::span body = blocks_at(block, frame_blocks(bytes)).subspan(kHeadBytes);
    layout::Tag tag{};
    std::ranges::copy(body.subspan(bytes, kTagBytes), tag.begin());
    records.resize(bytes);
    if (!cipher.decrypt(block, body.first(bytes), tag, reinterpret_cast<std::byte*>(records.data()))) continue;
    take(records);
    scan.end_block = block + frame_blocks(bytes);
    if (scan.unbroken_blocks == block) scan.unbroken_blocks = scan.end_block;
    block = scan.end_block - 1;
  }
  return scan;
}

}  // namespace crowfly::gateway
