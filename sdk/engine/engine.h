#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "layout/lease.h"
#include "protocol/data/messages.h"
#include "sdk/engine/error.h"
#include "sdk/engine/share.h"
#include "sdk/fabric/queue.h"

namespace crowfly::engine {

class Channel;
class ChunkCache;
class ChunkSource;
struct StoredRead;
class Worker;
class TableCache;

// CLOCK_BOOTTIME, which leases are timed on.
layout::Instant boot_time();

struct Options {
  size_t threads = 2;
  fabric::ConnectOptions connect;
  size_t max_controllers = 128;                     // Past this, idle ones close to make room. Channels' do not count.
  std::chrono::milliseconds idle_timeout{60'000};   // An unused controller closes after this.
  std::chrono::milliseconds reconnect_wait{5'000};  // How long reads wait for a device whose connection just broke.
  // After a stop, commands that cannot be taken back are waited for. Their controller is closed once the device has
  // completed nothing for `stop_grace`, or after ten times as long in any case.
  std::chrono::milliseconds stop_grace{500};
  std::chrono::milliseconds hedge_after{50};  // The least that a read waits before it tries elsewhere. 0 for never.
  std::chrono::microseconds busy_poll{0};     // How long a thread looks for more work before it sleeps.
  bool reads_attached = false;                // Reads go through the kernel's devices, where it has them.

  // Told, on any thread, each time that a device is reached.
  std::function<void(layout::DeviceId, fabric::Transport)> on_connected;
  // Told, on any thread, each time that a device is reached by another path than its first, and why.
  std::function<void(layout::DeviceId, const std::string& reason)> on_path_fallback;
  // Told, on any thread and once in a process, of a setting of this machine that is holding the fabric back.
  std::function<void(const std::string& advice)> on_advice;
  // Told, on an engine thread, of each read of a shard that fails its checksum or that its device refuses. After a
  // lease ran out, the blocks may only have been reused.
  std::function<void(const layout::BlobVersion&)> on_damage;
  std::function<std::unique_ptr<fabric::Queue>(const fabric::Address&, const fabric::ConnectOptions&)> connector =
      fabric::connect;
};

// Bytes that crossed each transport, padding and checksum tables included.
struct Traffic {
  uint64_t rdma_bytes = 0;
  uint64_t tcp_bytes = 0;
  uint64_t block_bytes = 0;
  uint64_t recovered_bytes = 0;  // Of objects: those that came from another copy, or from parity, after a failure.
  uint64_t steered_bytes = 0;    // Likewise, because a device was slow.
  uint64_t hedged_bytes = 0;     // Those of them that it had already been asked for.
  uint64_t attached_bytes = 0;
};

struct Read {
  const layout::Layout* layout = nullptr;
  uint64_t offset = 0;
  std::span<std::byte> destination;
  // For a reader without the key: if this has room for each chunk's tag, it gets those, and the destination gets
  // ciphertext. Requires a range of one blob's whole chunks.
  std::span<layout::Tag> tags{};
  // Null for the fabric. Several engine threads may call another at once, and it may answer on any thread. Such a read
  // must end before the engine is destroyed.
  ChunkSource* source = nullptr;
  ChunkCache* cache = nullptr;  // In front of the fabric. The same rule holds.
};

// A run of each of a segment's shards, from a chunk that its first shard has.
struct Verification {
  std::set<layout::DeviceId> devices;  // Shards on others are not read.
  uint64_t offset = 0;
  uint64_t bytes = UINT64_MAX;  // Whole chunks, or past the end. The run that reaches the end includes the tables.
  Share share{};
};

// Moves and verifies bytes, on threads of its own. It knows nothing of leases: its callers check those.
// Any thread may call it, and no call blocks. Every Channel must be gone before it is destroyed; reads that are still
// in flight then end as Fault::cancelled.
class Engine {
 public:
  explicit Engine(const Options& options);
  ~Engine();

  // Devices are connected on first use, and their labels checked. A device whose entry changed is connected afresh,
  // which breaks its channels.
  void set_devices(const protocol::DeviceList& list);

  // Fills the destination with verified bytes of the object from `offset` on; after an error its contents are
  // undefined. What one shard cannot give comes from the others, as far as its segment has parity. Requires a valid
  // layout that covers the range. A stop ends it soon, as Fault::cancelled.
  void read(std::shared_ptr<const layout::Layout> layout, uint64_t offset, std::span<std::byte> destination, Done done,
            std::stop_token stop = {}, const Share& share = {});

  // Many, which end together: the first error ends them all. No two may share a layout, and `owner` keeps those alive.
  void read(std::span<const Read> reads, std::shared_ptr<const void> owner, Done done, std::stop_token stop = {},
            const Share& share = {});

  // Blocks as they are stored, unverified, for a cache to keep.
  void read_stored(const StoredRead& read, Done done);

  // A read on the calling thread, from local files that have a channel open. False if any of it is not in the kernel's
  // cache, or is damaged; then use read().
  bool read_cached(const layout::Layout& layout, uint64_t offset, std::span<std::byte> destination);

  // Reads shards of the layout's first segment and verifies their checksums. If it has all the data shards, it also
  // works out the parity and compares it, or the copies. Of several faults it gives damage first, then inconsistency.
  void verify(std::shared_ptr<const layout::Layout> layout, Verification wanted, Done done);

  // A controller to write through (see blob_writer.h). Exactly one of the callback's arguments is set; it is called as
  // a Done is.
  void open_channel(layout::DeviceId device, std::function<void(std::shared_ptr<Channel>, std::exception_ptr)> opened);

  // From then on it keeps bytes queued at each device in proportion to this, from 1 to 64. 0 sets no such limit.
  void set_priority(uint32_t priority);

  Traffic traffic() const;

 private:
  std::unique_ptr<TableCache> tables_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace crowfly::engine
