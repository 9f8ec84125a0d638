#include "sdk/engine/blob_writer.h"

#include <algorithm>
#include <cassert>
#include <deque>
#include <set>

#include "layout/checksum.h"
#include "layout/crc.h"
#include "layout/placement.h"
#include "layout/plan.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

struct OpenShard {
  std::shared_ptr<Channel> channel;
  std::vector<uint32_t> checksums;  // Each is set by the one write that has its chunk.
  std::atomic<bool> in_doubt = false;
};

// A write of `bytes`, from a zero-padded copy if they are not whole blocks.
Io write_io(OpenShard& shard, uint64_t device_offset, std::span<const std::byte> bytes, bool must_copy) {
  Io io{.opcode = fabric::Opcode::write, .offset_bytes = device_offset};
  io.channel = shard.channel;
  io.in_doubt = &shard.in_doubt;
  io.data = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  if (must_copy || bytes.size() % layout::kBlockBytes != 0) {
    auto copy = std::make_shared<std::vector<std::byte>>(layout::round_up(bytes.size(), layout::kBlockBytes));
    std::copy(bytes.begin(), bytes.end(), copy->begin());
    io.data = *copy;
    io.storage = std::move(copy);
  }
  return io;
}

}  // namespace

struct BlobWriter::OpenSegment {
  layout::Segment segment;
  std::deque<OpenShard> shards;  // Not shortened with the segment, so that doubt is remembered.
};

BlobWriter::BlobWriter(std::stop_token stop) : stop_(std::move(stop)) {}
BlobWriter::~BlobWriter() = default;

void BlobWriter::run(std::vector<Io> ios, Done done) const {
  if (ios.empty()) return done(nullptr);
  const auto countdown = std::make_shared<Countdown>(ios.size(), std::move(done));
  for (Io& io : ios) {
    io.done = [countdown](const std::exception_ptr& error) { countdown->end_step(error); };
    io.stop = stop_;
    Worker& worker = io.channel->worker_;
    const layout::DeviceId device = io.channel->controller().device;
    worker.post([&worker, device, io = std::move(io)]() mutable { worker.enqueue(device, std::move(io)); });
  }
}

void BlobWriter::add_segment(layout::Segment segment, std::vector<std::shared_ptr<Channel>> channels) {
  assert(segment.offset == capacity() && channels.size() == segment.shards.size());
  assert(segments_.empty() || segments_.back()->segment.bytes % segments_.back()->segment.chunk_bytes == 0);
  auto open = std::make_unique<OpenSegment>();
  for (size_t i = 0; i < channels.size(); ++i) {
    assert(channels[i]->controller().device == segment.shards[i].extent.device);
    OpenShard& shard = open->shards.emplace_back();
    shard.channel = std::move(channels[i]);
    shard.checksums.resize(segment.shard_chunks(i));
  }
  open->segment = std::move(segment);
  segments_.push_back(std::move(open));
}

uint64_t BlobWriter::capacity() const { return segments_.empty() ? 0 : segments_.back()->segment.end(); }

void BlobWriter::write(uint64_t offset, std::span<const std::byte> bytes, Done done) {
  assert(offset + bytes.size() <= capacity());
  std::vector<Io> ios;
  auto open = std::partition_point(segments_.begin(), segments_.end(),
                                   [offset](const auto& candidate) { return candidate->segment.end() <= offset; });
  for (uint64_t planned = 0; planned < bytes.size(); ++open) {
    const layout::Segment& segment = (*open)->segment;
    const uint64_t length = std::min<uint64_t>(bytes.size() - planned, segment.end() - (offset + planned));
    std::vector<layout::Transfer> transfers;
    layout::plan(segment, offset + planned, length, planned, transfers);
    planned += length;
    for (const layout::Transfer& transfer : transfers) {
      assert(transfer.skipped == 0);
      OpenShard& shard = (*open)->shards[transfer.shard_index];
      const auto data = bytes.subspan(transfer.buffer_offset, transfer.wanted);
      Io& io = ios.emplace_back(write_io(shard, transfer.device_offset(), data, /*must_copy=*/false));
      // On the engine's thread, just before the transport reads the same bytes.
      io.before_sending = [data = io.data.first(data.size()), chunk = size_t{segment.chunk_bytes},
                           first = &shard.checksums[transfer.first_chunk()]] {
        for (size_t at = 0; at < data.size(); at += chunk) {
          first[at / chunk] = layout::crc32c(data.subspan(at, std::min(chunk, data.size() - at)));
        }
      };
    }
  }
  run(std::move(ios), std::move(done));
}

void BlobWriter::finish(uint64_t size, Done done) {
  assert(size <= capacity());
  std::vector<Io> tables;
  std::set<std::shared_ptr<Channel>> written;
  for (const auto& open : segments_) {
    layout::Segment& segment = open->segment;
    const uint64_t kept = std::min(segment.bytes, size - std::min(size, segment.offset));
    for (const layout::Extent& extent : layout::shorten(segment, kept)) unused_.push_back(extent);
    for (size_t i = 0; i < segment.shards.size(); ++i) {
      OpenShard& shard = open->shards[i];
      written.insert(shard.channel);
      shard.checksums.resize(segment.shard_chunks(i));
      if (shard.checksums.size() <= layout::kMaxInlineChecksums) {
        segment.shards[i].checksums = shard.checksums;
        continue;
      }
      const std::string table = layout::pack_checksums(shard.checksums);
      segment.shards[i].table_digest = layout::checksum(layout::Algorithm::sha256, layout::bytes_of(table)).digest;
      const uint64_t after_data = layout::round_up(segment.shard_bytes(i), layout::kBlockBytes);
      tables.push_back(write_io(shard, segment.shards[i].extent.offset_bytes() + after_data, layout::bytes_of(table),
                                /*must_copy=*/true));
    }
  }
  std::vector<Io> flushes;
  flushes.reserve(written.size());
  for (const auto& channel : written) flushes.push_back({.opcode = fabric::Opcode::flush, .channel = channel});
  run(std::move(tables),
      [this, flushes = std::move(flushes), done = std::move(done)](const std::exception_ptr& error) mutable {
        if (error) return done(error);
        run(std::move(flushes), std::move(done));
      });
}

std::vector<layout::Segment> BlobWriter::segments() const {
  std::vector<layout::Segment> written;
  for (const auto& open : segments_) {
    if (open->segment.bytes > 0) written.push_back(open->segment);
  }
  return written;
}

uint32_t BlobWriter::crc32c() const {
  uint32_t crc = 0;
  for (const auto& open : segments_) {
    const layout::Segment& segment = open->segment;
    const uint64_t unit = segment.stripe_unit_bytes;
    const size_t width = segment.shards.size();
    for (uint64_t at = 0; at < segment.bytes; at += segment.chunk_bytes) {
      const uint64_t chunk = (at / unit / width * unit + at % unit) / segment.chunk_bytes;
      crc = layout::join_crc32c(crc, open->shards[at / unit % width].checksums[chunk],
                                std::min<uint64_t>(segment.chunk_bytes, segment.bytes - at));
    }
  }
  return crc;
}

std::vector<layout::DeviceId> BlobWriter::devices_in_doubt() const {
  std::set<layout::DeviceId> devices;
  for (const auto& open : segments_) {
    for (const OpenShard& shard : open->shards) {
      if (shard.in_doubt) devices.insert(shard.channel->controller().device);
    }
  }
  return {devices.begin(), devices.end()};
}

}  // namespace crowfly::engine
