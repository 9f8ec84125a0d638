// The part of an upload that moves it off devices which fail or hang. No other controller may write its space, nor can
// another's Flush vouch for that, so the whole blob is written anew: from memory, and from what its other shards hold.

#include <spdlog/spdlog.h>

#include "gateway/blobs/blob_upload.h"

namespace crowfly::gateway {
namespace {

constexpr int kMostMoves = 3;
constexpr uint64_t kMostKeptBytes = 16 << 20;
constexpr uint64_t kAlwaysKeptBytes = 1 << 20;
constexpr size_t kReadsAhead = 4;

}  // namespace

void BlobUpload::prepare_to_move() {
  if (arenas_.pool(demand_.pool)->ring().size() <= demand_.scheme.parity + 1) return;
  keeps_all_ = demand_.scheme.parity == 0 && size_ <= kMostKeptBytes;
  listening_ = arenas_.stall_listeners().add([this](const std::set<layout::DeviceId>& late) { close_stalled(late); });
}

void BlobUpload::keep(Write write) {
  kept_.push_back(std::move(write));
  if (size_ <= kAlwaysKeptBytes || buffers_.plentiful(share_)) return;
  keeps_all_ = false;
  kept_.clear();
}

uint64_t BlobUpload::bytes_only_on_devices() const {
  if (former_) return salvaged_bytes_;
  if (keeps_all_) return 0;
  return writes_.empty() ? received_ : writes_.front().offset;
}

bool BlobUpload::can_move_off(std::set<layout::DeviceId> devices) const {
  if (!listening_ || moves_ == kMostMoves) return false;
  PlacedBlob& source = former_ ? *former_ : *placed_;
  devices.merge(source.writer().failed_devices());
  if (!source.survives(bytes_only_on_devices(), devices)) return false;
  devices.merge(placed_->writer().failed_devices());
  devices.merge(arenas_.dead_devices());  // One whose connection was only closed can be connected to again.
  return has_devices_besides(devices);
}

bool BlobUpload::has_devices_besides(const std::set<layout::DeviceId>& devices) const {
  return arenas_.pool(demand_.pool)->widest(demand_.scheme, devices) > 0;
}

// Closing fails what is in flight, which starts the move. An upload that cannot move goes on waiting, unless the device
// counts as down and the client's next attempt has somewhere else to go. One that answers pings may only be busy, so
// such an upload also keeps those that share its controllers from closing them.
void BlobUpload::close_stalled(const std::set<layout::DeviceId>& late) {
  std::set<layout::DeviceId> troubled = arenas_.lost_devices();
  troubled.insert(late.begin(), late.end());
  const bool can_retry = has_devices_besides(troubled);
  const bool can_move = can_retry && can_move_off(late);
  const std::set<layout::DeviceId> dead = arenas_.dead_devices();
  for (const PlacedBlob* blob : {former_.get(), placed_.get()}) {
    if (blob == nullptr) continue;
    for (const auto& arena : blob->arenas()) {
      engine::Channel& channel = *arena->channel;
      if (!can_move) arena->stall.pin();
      if (!can_retry || !arena->stall.is_stalled() || channel.broken()) continue;
      if (channel.controller().host_nqn.empty()) continue;  // A system call on a file cannot be taken back.
      const bool must_wait = arena->stall.is_pinned() && !dead.contains(arena->device());
      if (can_move || !must_wait) arenas_.note_failed_write(arena->device());  // It may go on answering pings.
      if (must_wait) continue;
      spdlog::warn("device {} has stopped completing writes, so uploads are moving to other devices",
                   number(arena->device()));
      channel.close();
    }
  }
}

// With the rest of their JBOFs if it can, since those tend to hang together, and finding that out takes as long again.
void BlobUpload::shun(const std::set<layout::DeviceId>& failed) {
  const auto pool = arenas_.pool(demand_.pool);
  std::set<std::string> jbofs;
  for (const layout::Pool::Member& member : pool->ring()) {
    if (failed.contains(member.id)) jbofs.insert(member.jbof);
  }
  std::set<layout::DeviceId> neighbours;
  for (const layout::Pool::Member& member : pool->ring()) {
    if (jbofs.contains(member.jbof)) neighbours.insert(member.id);
  }
  demand_.shunned.insert(failed.begin(), failed.end());
  demand_.shunned.merge(arenas_.lost_devices());
  demand_.shunned = pool->avoiding(demand_.scheme, std::move(demand_.shunned), neighbours);
}

// Throws `error` if it cannot. Otherwise all that has been received is written again, and nothing is in flight.
Task<> BlobUpload::move(std::exception_ptr error) {
  co_await wait_for_all();
  if (!can_move_off({})) std::rethrow_exception(error);
  salvaged_bytes_ = bytes_only_on_devices();
  if (salvaged_bytes_ > 0) {
    Future<> sealed;
    placed_->writer().seal(received_, sealed.when_done());
    co_await fault_of(sealed);  // The writer remembers which devices failed.
  }
  std::vector<Write> in_memory = std::exchange(kept_, {});
  for (Write& write : std::exchange(writes_, {})) in_memory.push_back(std::move(write));
  former_ = std::exchange(placed_, std::make_unique<PlacedBlob>(arenas_, share_, key_));

  for (bool is_moved = false; !is_moved;) {
    if (!can_move_off({})) std::rethrow_exception(error);
    ++moves_;
    shun(former_->writer().failed_devices());
    shun(placed_->writer().failed_devices());
    co_await placed_->give_back();
    placed_ = std::make_unique<PlacedBlob>(arenas_, share_, key_);
    try {
      if (salvaged_bytes_ > 0) co_await copy_salvaged();
      for (const Write& write : in_memory) co_await send(write.offset, write.buffer, std::span<const layout::Tag>());
      while (!writes_.empty()) co_await finish_oldest();
      is_moved = true;
    } catch (const engine::Error&) {
      error = std::current_exception();
    } catch (const Error& refusal) {
      if (refusal.code() != Code::insufficient_storage) throw;
      std::rethrow_exception(error);
    }
    co_await wait_for_all();
    writes_.clear();
  }
  if (keeps_all_) kept_ = std::move(in_memory);
  co_await former_->give_back();
  former_.reset();
}

Task<> BlobUpload::copy_salvaged() {
  const std::set<layout::DeviceId> failed = former_->writer().failed_devices();
  const std::shared_ptr<const layout::Layout> layout = former_->salvage_layout();
  std::deque<Write> reads;
  for (uint64_t next = 0; next < salvaged_bytes_ || !reads.empty(); reads.pop_front()) {
    while (must_finish_oldest()) co_await finish_oldest();
    while (next < salvaged_bytes_ && (reads.empty() || (reads.size() < kReadsAhead && buffers_.plentiful(share_)))) {
      const Write& read = reads.emplace_back(Write{next, buffers_.take(salvaged_bytes_ - next, share_)});
      engine_->read(layout, next, read.buffer.bytes, read.buffer.kept_until(read.done.when_done()), {}, share_);
      next += read.buffer.bytes.size();
    }
    co_await reads.front().done;
    co_await send(reads.front().offset, reads.front().buffer, std::span<const layout::Tag>());
  }
  // None of that had been flushed, so it counts only if the controllers that wrote it have lived until now.
  std::vector<Future<>> pings;
  for (const auto& arena : former_->arenas()) {
    if (!failed.contains(arena->device())) arena->channel->ping(pings.emplace_back().when_done());
  }
  for (Future<>& ping : pings) co_await ping;
}

}  // namespace crowfly::gateway
