#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <vector>

#include "layout/layout.h"
#include "sdk/engine/channel.h"
#include "sdk/engine/error.h"
#include "sdk/engine/progress.h"
#include "sdk/engine/share.h"

namespace crowfly::engine {

struct Io;

// Writes one blob into reserved segments, and computes its checksums and its parity. One thread at a time may call it,
// and no call blocks. It must outlive every call in flight. After any error the blob is lost: wait for the rest, read
// back what is wanted, and give it up.
class BlobWriter {
 public:
  // A stop soon ends every call in flight, as Fault::cancelled, and leaves in doubt only devices that are silent.
  explicit BlobWriter(std::stop_token stop = {}, const Share& share = {});
  ~BlobWriter();

  // Requires a valid reserved segment that starts at capacity(), and for each of its shards a channel to that device.
  void add_segment(layout::Segment segment, std::vector<std::shared_ptr<Channel>> channels);
  uint64_t capacity() const;
  // Counts its later calls on that channel there too. Both must outlive those.
  void report_progress(const Channel& channel, Progress& progress);
  // For encrypted segments. Requires a key that has never been used, and that nothing is written yet.
  void set_key(std::string_view key) { cipher_.emplace(key); }

  // Writes may be in flight together and in any order, but each byte is written once. A stripe's parity is held in
  // memory until the write that completes it. Requires a range within capacity() that starts on a chunk
  // boundary of its segment, and ends on one unless it ends a segment or the blob.
  // Encrypted segments without a key take ciphertext, and its chunks' `tags`.
  void write(uint64_t offset, std::span<const std::byte> bytes, Done done, std::span<const layout::Tag> tags = {});

  // Ends the blob at `size`, writes its last parity and its checksum tables, and flushes every channel. Requires that
  // the writes of all its bytes have succeeded.
  void finish(uint64_t size, Done done);

  // The first step of finish() alone, which may follow an error. Requires that all its bytes were given to write().
  void seal(uint64_t size, Done done);

  // These three require that finish() has succeeded.
  std::vector<layout::Segment> segments() const;
  const std::vector<layout::Extent>& unused() const { return unused_; }  // Reserved, but not needed.
  uint32_t crc32c() const;                                               // Of all the bytes, as they were given.

  // For reading back what was written, whether or not it ended well: data shards alone, with all their checksums
  // inline. Requires that nothing is in flight.
  std::vector<layout::Segment> written_data() const;

  // Likewise with their parity. Requires that seal() or finish() has ended, and holds for devices that have not failed.
  std::vector<layout::Segment> sealed_segments() const;

  // Where a call has failed, or the channel has broken.
  std::set<layout::DeviceId> failed_devices() const;
  // Where a write's outcome is unknown. Requires that nothing is in flight.
  std::vector<layout::DeviceId> devices_in_doubt() const;

 private:
  class OpenSegment;
  struct Peer;
  Peer& peer_of(const Channel& channel);
  void run(std::vector<Io> ios, Done done);
  void write_tables_and_flush(Done done);

  const std::stop_token stop_;
  const Share share_;
  std::optional<layout::Cipher> cipher_;
  std::vector<std::unique_ptr<OpenSegment>> segments_;
  std::forward_list<Peer> peers_;
  std::vector<layout::Extent> unused_;
};

}  // namespace crowfly::engine
