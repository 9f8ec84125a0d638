#include "gateway/blobs/blob_upload.h"

#include <algorithm>

namespace crowfly::gateway {

Task<> BlobUpload::receive(Source& source, uint64_t first_segment_bytes) {
  size_ = source.size();
  least_segment_bytes_ = first_segment_bytes;
  placed_ = std::make_unique<PlacedBlob>(arenas_, share_, key_);
  if (engine_ != nullptr && size_ > 0) prepare_to_move();
  while (received_ < size_) {
    while (must_finish_oldest()) co_await finish_oldest_or_move();
    Buffers::Buffer buffer = buffers_.take(size_ - received_, share_);
    co_await source.fill(buffer.bytes);
    size_ = source.size();
    const uint64_t bytes = std::min<uint64_t>(buffer.bytes.size(), size_ - received_);
    if (bytes == 0) break;
    buffer.bytes = buffer.bytes.first(bytes);
    co_await send(received_, std::move(buffer), source.tags_from(received_));
    received_ += bytes;
  }
}

Task<> BlobUpload::send(uint64_t offset, Buffers::Buffer buffer, std::span<const layout::Tag> tags) {
  while (placed_->writer().capacity() < offset + buffer.bytes.size()) co_await extend();
  const Write& write = writes_.emplace_back(Write{offset, std::move(buffer)});
  placed_->writer().write(offset, write.buffer.bytes, write.done.when_done(), tags);
}

Task<> BlobUpload::extend() {
  const uint64_t placed = placed_->writer().capacity();
  if (placed_->has_too_many_shards()) throw pool_is_full(size_ - placed);
  const uint64_t bytes = std::min(size_ - placed, std::max(placed, least_segment_bytes_));
  Shortages::Wait wait{demand_.pool, demand_.scheme, demand_.claimant, size_ - placed, waits_until_};
  for (;;) {
    try {
      Placement placement = co_await arenas_.place(demand_, placed, bytes);
      placed_->add(std::move(placement));
      co_return;
    } catch (const Error& error) {
      if (error.code() != Code::insufficient_storage || engine_ == nullptr || former_) throw;
    }
    Future<> room = arenas_.shortages().wait_for_room(wait);
    co_await room;
    waits_until_ = wait.until;
  }
}

bool BlobUpload::must_finish_oldest() const {
  return !writes_.empty() &&
         (writes_.size() >= window_ || writes_.front().done.await_ready() || !buffers_.plentiful(share_));
}

// One that fails stays where it is, with its bytes.
Task<> BlobUpload::finish_oldest() {
  const std::exception_ptr error = co_await fault_of(writes_.front().done);
  if (error) std::rethrow_exception(error);
  if (keeps_all_ && !former_) keep(std::move(writes_.front()));
  writes_.pop_front();
}

Task<> BlobUpload::finish_oldest_or_move() {
  std::exception_ptr error;
  try {
    co_await finish_oldest();
  } catch (const engine::Error&) {
    error = std::current_exception();
  }
  if (error) co_await move(error);
}

Task<std::exception_ptr> BlobUpload::fault_of(Future<> written) {
  try {
    co_await written;
  } catch (const engine::Error& error) {
    if (error.was_refused()) arenas_.note_failed_write(error.device());
    co_return std::current_exception();
  }
  co_return nullptr;
}

Task<> BlobUpload::wait_for_all() {
  for (const Write& write : writes_) co_await fault_of(write.done);  // The caller has the first error.
}

Task<NewBlob> BlobUpload::flush() {
  while (!writes_.empty()) co_await finish_oldest_or_move();
  for (;;) {
    Future<> flushed;
    placed_->writer().finish(received_, flushed.when_done());
    const std::exception_ptr error = co_await fault_of(flushed);
    if (!error) break;
    co_await move(error);
  }
  listening_.reset();
  kept_.clear();
  co_await placed_->give_back_beyond(received_);
  NewBlob blob{new_blob_id(), placed_->writer().segments(), {}, demand_.scheme, demand_.pool};
  for (const auto& arena : placed_->arenas()) blob.reservations.push_back(arena->id);
  co_return blob;
}

Task<> BlobUpload::abandon() {
  co_await wait_for_all();
  writes_.clear();
  listening_.reset();
  if (former_) co_await former_->give_back();
  if (placed_) co_await placed_->give_back();
}

}  // namespace crowfly::gateway
