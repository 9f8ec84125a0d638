#pragma once

// A log is a run of frames, each of whole blocks (docs/reference/formats.md).

#include <functional>

#include "gateway/catalog/journal_records.h"

namespace crowfly::gateway {

uint64_t frame_blocks(size_t record_bytes);
// No block of a log may ever begin two frames.
std::vector<std::byte> encode_frame(const JournalLog& log, uint64_t first_block, std::string_view records);

struct LogScan {
  uint64_t unbroken_blocks = 0;  // The frames before this are all sound.
  uint64_t end_block = 0;        // Of the last sound frame.
};

// Passes on the records of each sound frame from a block on, whatever lies between them.
LogScan scan_log(const JournalLog& log, uint64_t first_block,
                 const std::function<void(const layout::Extent&, std::span<std::byte>)>& read,
                 const std::function<void(std::string_view records)>& take);

}  // namespace crowfly::gateway
