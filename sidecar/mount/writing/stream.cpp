#include "sidecar/mount/writing/stream.h"

#include <algorithm>

#include "sdk/client/direct/blob_upload.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr size_t kMaxStreamBlocks = 8;
constexpr size_t kBlocksForCommits = 4;
constexpr size_t kBlocksForOtherStreams = 12;

// Two, or none.
std::deque<Block> take_pair(BlockPool& pool, size_t spared) {
  std::deque<Block> blocks;
  blocks.push_back(pool.take(spared + 1));
  if (blocks.back()) blocks.push_back(pool.take(spared));
  if (!blocks.back()) blocks.clear();
  return blocks;
}

}  // namespace

Stream::Stream(BlockPool& pool, std::deque<Block> blocks, PutRequest request, const Open& open, const Call& call)
    : pool_(pool), blocks_(std::move(blocks)), request_(std::move(request)) {
  request_.stop = stop_.get_token();
  const auto stopping = call.pass_stop_to(stop_);
  upload_ = open(request_);
}

std::unique_ptr<Stream> Stream::try_open(client::Context& context, BlockPool& pool, PutRequest request, Call& call) {
  std::deque<Block> blocks = take_pair(pool, kBlocksForCommits);
  if (blocks.empty() || !context.fallbacks.try_direct(client::Direction::write)) return nullptr;
  // Parts that went by plain S3 could not be read back, if the writer seeks.
  const Open direct = [&context](const PutRequest& put) { return client::BlobUpload::open(context, put, {}); };
  try {
    return std::unique_ptr<Stream>(new Stream(pool, std::move(blocks), std::move(request), direct, call));
  } catch (const client::FallbackNeeded& fallback) {
    context.fallbacks.take(client::Direction::write, fallback);
    return nullptr;
  }
}

std::unique_ptr<Stream> Stream::open(BlockPool& pool, PutRequest request, const Open& open, Call& call) {
  std::deque<Block> blocks;
  // The commits that have the blocks either get on or time out.
  for (; (blocks = take_pair(pool, 0)).empty(); call.pause()) call.note_progress();
  return std::unique_ptr<Stream>(new Stream(pool, std::move(blocks), std::move(request), open, call));
}

void Stream::send() {
  upload_->write({blocks_.back().get(), kBlockBytes});
  sent_ += std::exchange(filled_, 0);
  const uint64_t oldest_end = sent_ - std::min(sent_, (blocks_.size() - 1) * kBlockBytes);
  // It takes more blocks only while it would have to wait, and nobody else wants them.
  if (upload_->released(0) < oldest_end && blocks_.size() < kMaxStreamBlocks) {
    if (Block block = pool_.take(kBlocksForOtherStreams)) return blocks_.push_back(std::move(block));
  }
  upload_->released(oldest_end);
  blocks_.push_back(std::move(blocks_.front()));
  blocks_.pop_front();
}

void Stream::write(std::span<const std::byte> bytes, Call& call) {
  const auto stopping = call.pass_stop_to(stop_);
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBlockBytes - filled_);
    std::copy_n(bytes.data(), count, blocks_.back().get() + filled_);
    filled_ += count;
    bytes = bytes.subspan(count);
    if (filled_ == kBlockBytes) send();
  }
  call.note_progress();
}

void Stream::read(uint64_t offset, std::span<std::byte> buffer, const Call& call) {
  const auto stopping = call.pass_stop_to(stop_);
  const size_t stored = std::min<uint64_t>(buffer.size(), sent_ - std::min(sent_, offset));
  if (stored > 0) dynamic_cast<client::BlobUpload&>(*upload_).read_back(offset, buffer.first(stored));
  if (stored < buffer.size())
    std::copy_n(blocks_.back().get() + (offset + stored - sent_), buffer.size() - stored, &buffer[stored]);
}

PutResult Stream::commit(const Call& call) {
  const auto stopping = call.pass_stop_to(stop_);
  upload_->write({blocks_.back().get(), filled_});
  return upload_->commit();
}

}  // namespace crowfly::sidecar::mount
