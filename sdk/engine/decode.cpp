#include "sdk/engine/decode.h"

#include <boost/endian/conversion.hpp>
#include <cstring>
#include <utility>

namespace crowfly::engine {
namespace {

using layout::kChunkBytes;

// `at` is where the chunk starts among the chunks.
layout::Tag tag_of(const layout::Transfer& transfer, const VerifiedChunks& chunks, uint64_t at) {
  constexpr size_t kWords = layout::kTagBytes / sizeof(uint32_t);
  const uint64_t chunk = (chunks.shard_offset + at) / kChunkBytes;
  layout::Tag tag{};
  auto* bytes = reinterpret_cast<unsigned char*>(tag.data());
  if (!chunks.table) std::memcpy(bytes, &transfer.shard().tags[chunk * tag.size()], tag.size());
  for (size_t word = 0; chunks.table && word < kWords; ++word) {
    const size_t index = transfer.segment->shard_chunks(transfer.shard_index) + chunk * kWords + word;
    boost::endian::store_little_u32(bytes + word * sizeof(uint32_t), (*chunks.table)[index]);
  }
  return tag;
}

void copy_tags(const layout::Transfer& transfer, const VerifiedChunks& chunks, std::span<layout::Tag> tags) {
  const uint64_t first = transfer.buffer_offset + (chunks.shard_offset - transfer.shard_offset);
  for (uint64_t at = 0; at < chunks.bytes.size(); at += kChunkBytes) {
    tags[(first + at) / kChunkBytes] = tag_of(transfer, chunks, at);
  }
}

std::exception_ptr decrypt(const layout::Transfer& transfer, const VerifiedChunks& chunks, std::byte* out) try {
  if (transfer.key.empty()) throw std::runtime_error("the blob is encrypted, and its layout has no key");
  layout::Cipher cipher(transfer.key);
  for (uint64_t at = 0; at < chunks.bytes.size(); at += kChunkBytes) {
    const uint64_t number = transfer.segment->chunk_in_blob(transfer.shard_index, chunks.shard_offset + at);
    const auto chunk = chunks.bytes.subspan(at, std::min<size_t>(kChunkBytes, chunks.bytes.size() - at));
    if (cipher.decrypt(number, chunk, tag_of(transfer, chunks, at), out + at)) continue;
    throw std::runtime_error("chunk " + std::to_string(number) + " of blob " + transfer.blob->id.hex() +
                             " matches its checksum but not its authentication tag, so someone has altered it");
  }
  return nullptr;
} catch (const std::runtime_error& error) {
  return std::make_exception_ptr(Error(Fault::corrupt, chunks.device, error.what()));
}

}  // namespace

std::exception_ptr deliver(const layout::Transfer& transfer, const Read& read, const VerifiedChunks& chunks,
                           std::byte* scratch) {
  const uint64_t wanted_start = transfer.shard_offset + transfer.skipped;
  const uint64_t first = std::max(chunks.shard_offset, wanted_start);
  const uint64_t count = std::min(chunks.shard_offset + chunks.bytes.size(), wanted_start + transfer.wanted) - first;
  std::byte* const place = place_of(transfer, read).data() + (first - wanted_start);

  const std::byte* decoded = chunks.bytes.data();
  if (transfer.segment->is_encrypted && !read.tags.empty()) {
    copy_tags(transfer, chunks, read.tags);
  } else if (transfer.segment->is_encrypted) {
    std::byte* const out = count == chunks.bytes.size() ? place : scratch;
    if (auto error = decrypt(transfer, chunks, out)) return error;
    decoded = out;
  }

  const std::byte* const wanted = decoded + (first - chunks.shard_offset);
  if (place != wanted) std::memcpy(place, wanted, count);
  return nullptr;
}

void TransferRead::start(const ShardReader& reader, const layout::Transfer& transfer, size_t shard, const Read& read,
                         bool may_recover, Done done) {
  transfer_ = &transfer;
  read_ = &read;
  device_ = transfer.segment->shards[shard].extent.device;
  is_deferred_ = may_recover && defers(transfer);
  done_ = std::move(done);
  const uint64_t fetched = layout::round_up(transfer.bytes, reader.source.block_bytes());
  if (transfer.wanted == fetched) {
    landing_ = place_of(transfer, read);
  } else {
    if (bounce_.bytes.size() < fetched) bounce_ = bounces_.take(fetched);
    landing_ = bounce_.bytes;
  }
  shard_read_.start(reader, shard, transfer.shard_offset, transfer.bytes, landing_, /*fails_fast=*/may_recover,
                    [this](const std::exception_ptr& error) { arrived(error); });
}

void TransferRead::arrived(std::exception_ptr error) {
  if (!error && !is_deferred_) {
    const VerifiedChunks chunks{landing_.first(transfer_->bytes), transfer_->shard_offset, table(), device_};
    error = deliver(*transfer_, *read_, chunks, landing_.data());
  }
  if (BouncePool::is_pooled(bounce_)) bounces_.give_back(std::exchange(bounce_, {}));
  std::exchange(done_, nullptr)(std::move(error));
}

}  // namespace crowfly::engine
