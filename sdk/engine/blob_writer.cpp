#include "sdk/engine/blob_writer.h"

#include <algorithm>
#include <cassert>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "layout/crc.h"
#include "layout/parity.h"
#include "layout/placement.h"
#include "layout/plan.h"
#include "layout/tables.h"
#include "platform/text.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

using Bytes = std::vector<std::byte>;
using layout::kBlockBytes;

struct OpenShard {
  std::shared_ptr<Channel> channel;
  std::vector<uint32_t> checksums;  // Each is set by the one write that has its chunk.
  std::vector<layout::Tag> tags;
  std::vector<uint32_t> plain_checksums;
  std::atomic<bool> in_doubt = false;
};

struct OpenStripe {
  std::vector<std::shared_ptr<Bytes>> parity;
  uint64_t bytes_added = 0;
};

// It keeps itself alive, so that each step's callback can be a bare pointer, which needs no allocation.
struct Round {
  Round(size_t steps, Done done) : countdown(steps, std::move(done)) {}

  void end_step(const std::exception_ptr& error) {
    if (countdown.end_step(error)) const std::shared_ptr<Round> last = std::move(self);
  }

  Countdown countdown;
  std::shared_ptr<Round> self;
};

std::shared_ptr<Bytes> padded_copy(std::span<const std::byte> bytes) {
  auto copy = std::make_shared<Bytes>(layout::round_up(bytes.size(), kBlockBytes));
  std::copy_n(bytes.data(), bytes.size(), copy->data());
  return copy;
}

}  // namespace

class BlobWriter::OpenSegment {
 public:
  OpenSegment(layout::Segment reserved, std::vector<std::shared_ptr<Channel>> channels)
      : segment(std::move(reserved)), reserved_data_shards_(segment.data_shards()) {
    for (size_t i = 0; i < channels.size(); ++i) {
      assert(channels[i]->controller().device == segment.shards[i].extent.device);
      OpenShard& open = shards.emplace_back();
      open.channel = std::move(channels[i]);
      open.checksums.resize(segment.shard_chunks(i));
      if (segment.is_encrypted && i < segment.data_shards()) {
        open.tags.resize(open.checksums.size());
        open.plain_checksums.resize(open.checksums.size());
      }
    }
    if (segment.is_coded()) coder_ = layout::Coder::for_parity(segment.data_shards(), segment.parity);
  }

  OpenShard& shard(size_t index) {
    return shards[index < segment.data_shards() ? index : index - segment.data_shards() + reserved_data_shards_];
  }

  // The result has room for whole blocks.
  std::shared_ptr<Bytes> encrypt(layout::Cipher& cipher, const layout::Transfer& transfer,
                                 std::span<const std::byte> bytes) {
    auto stored = std::make_shared<Bytes>(layout::round_up(bytes.size(), kBlockBytes));
    OpenShard& open = shard(transfer.shard_index);
    for (uint64_t at = 0, index = transfer.first_chunk(); at < bytes.size(); at += segment.chunk_bytes, ++index) {
      const auto chunk = bytes.subspan(at, std::min<uint64_t>(segment.chunk_bytes, bytes.size() - at));
      open.plain_checksums[index] = layout::crc32c(chunk);
      open.tags[index] = cipher.encrypt(segment.chunk_in_blob(transfer.shard_index, transfer.shard_offset + at), chunk,
                                        &(*stored)[at]);
    }
    return stored;
  }

  // Copies have the first shard's.
  std::string tags_of(size_t index) {
    if (!segment.has_tags(index)) return {};
    const std::span<const layout::Tag> tags = shard(segment.data_shards() > 1 ? index : 0).tags;
    return std::string(platform::chars_of(std::as_bytes(tags.first(segment.shard_chunks(index)))));
  }

  // `storage`, if there is any, begins with `bytes`.
  void write(const layout::Transfer& transfer, std::span<const std::byte> bytes, std::shared_ptr<Bytes> storage,
             std::vector<Io>& ios) {
    assert(transfer.skipped == 0);
    if (coder_) add_to_parity(transfer, bytes, ios);
    if (!storage && bytes.size() % kBlockBytes != 0) storage = padded_copy(bytes);
    if (storage) bytes = std::span(*storage).first(bytes.size());
    for (size_t copy = 0; copy <= (coder_ ? 0 : segment.parity); ++copy) {
      ios.push_back(chunks_io(transfer.shard_index + copy, transfer.shard_offset, bytes, storage));
    }
  }

  // Once the segment has its final length.
  void write_last_parity(std::vector<Io>& ios) {
    while (!stripes_.empty()) write_parity(stripes_.begin()->first, ios);
  }

  // Once every chunk has been written.
  void write_tables(std::vector<Io>& ios) {
    std::vector<layout::ShardSums> sums(segment.shards.size());
    for (size_t i = 0; i < sums.size(); ++i) {
      shard(i).checksums.resize(segment.shard_chunks(i));
      sums[i] = {shard(i).checksums, tags_of(i)};
      Bytes table = layout::record_sums(segment, i, sums);
      if (table.empty()) continue;
      const auto storage = std::make_shared<Bytes>(std::move(table));
      ios.push_back(write_io(i, segment.table_offset(i), *storage, storage));
    }
  }

  layout::Segment segment;
  std::deque<OpenShard> shards;  // Not shortened with the segment, so that doubt is remembered.

 private:
  void add_to_parity(const layout::Transfer& transfer, std::span<const std::byte> bytes, std::vector<Io>& ios) {
    const uint64_t unit = segment.stripe_unit_bytes;
    OpenStripe& stripe = stripes_[transfer.stripe()];
    while (stripe.parity.size() < segment.parity) {
      stripe.parity.push_back(std::make_shared<Bytes>(layout::round_up(parity_bytes(transfer.stripe()), kBlockBytes)));
    }
    std::array<std::byte*, layout::kMaxParityShards> outputs{};
    for (size_t i = 0; i < segment.parity; ++i) outputs[i] = &(*stripe.parity[i])[transfer.shard_offset % unit];
    coder_->add(transfer.shard_index, bytes, std::span(outputs).first(segment.parity));

    stripe.bytes_added += bytes.size();
    const uint64_t stripe_bytes = unit * segment.data_shards();
    if (stripe.bytes_added == std::min(stripe_bytes, segment.bytes - transfer.stripe() * stripe_bytes)) {
      write_parity(transfer.stripe(), ios);
    }
  }

  uint64_t parity_bytes(uint64_t stripe) const {
    return std::min<uint64_t>(segment.stripe_unit_bytes, segment.shard_bytes(0) - stripe * segment.stripe_unit_bytes);
  }

  void write_parity(uint64_t stripe, std::vector<Io>& ios) {
    const OpenStripe ended = std::move(stripes_.extract(stripe).mapped());
    for (size_t i = 0; i < ended.parity.size(); ++i) {
      ios.push_back(chunks_io(segment.data_shards() + i, stripe * segment.stripe_unit_bytes,
                              std::span(*ended.parity[i]).first(parity_bytes(stripe)), ended.parity[i]));
    }
  }

  // Zeroes follow `bytes` in `storage`, if they are not whole blocks.
  Io write_io(size_t index, uint64_t offset, std::span<const std::byte> bytes, std::shared_ptr<Bytes> storage) {
    Io io{.opcode = fabric::Opcode::write, .offset_bytes = segment.shards[index].extent.offset_bytes() + offset};
    io.channel = shard(index).channel;
    io.in_doubt = &shard(index).in_doubt;
    io.data = {const_cast<std::byte*>(bytes.data()), layout::round_up(bytes.size(), kBlockBytes)};
    io.storage = std::move(storage);
    return io;
  }

  Io chunks_io(size_t index, uint64_t offset, std::span<const std::byte> bytes, std::shared_ptr<Bytes> storage) {
    Io io = write_io(index, offset, bytes, std::move(storage));
    io.summing = {bytes, segment.chunk_bytes, &shard(index).checksums[offset / segment.chunk_bytes]};
    return io;
  }

  const size_t reserved_data_shards_;
  std::optional<layout::Coder> coder_;
  std::map<uint64_t, OpenStripe> stripes_;  // Those whose parity is not yet complete.
};

// One of the channels that it writes through.
struct BlobWriter::Peer {
  struct Calls {
    void start() const {
      if (count != nullptr) ++count->started;
    }
    void end(const std::exception_ptr& error) {
      if (error) has_failed = true;
      if (count != nullptr) ++count->ended;
    }

    Progress::Count* count = nullptr;
    std::atomic<bool> has_failed = false;
  };

  explicit Peer(const Channel& used) : channel(used) {}

  const Channel& channel;
  Calls writes;
  Calls flushes;
};

BlobWriter::BlobWriter(std::stop_token stop, const Share& share) : stop_(std::move(stop)), share_(share) {}
BlobWriter::~BlobWriter() = default;

BlobWriter::Peer& BlobWriter::peer_of(const Channel& channel) {
  const auto found = std::ranges::find_if(peers_, [&channel](const Peer& peer) { return &peer.channel == &channel; });
  return found == peers_.end() ? peers_.emplace_front(channel) : *found;
}

void BlobWriter::report_progress(const Channel& channel, Progress& progress) {
  Peer& peer = peer_of(channel);
  if (peer.writes.count != nullptr) return;
  peer.writes.count = &progress.writes;
  peer.flushes.count = &progress.flushes;
}

void BlobWriter::run(std::vector<Io> ios, Done done) {
  if (ios.empty()) return done(nullptr);
  const auto round = std::make_shared<Round>(ios.size(), std::move(done));
  round->self = round;
  std::map<size_t, std::vector<Io>> shares;  // By worker's index, not its address, so that a simulation replays.
  for (Io& io : ios) {
    Peer& peer = peer_of(*io.channel);
    Peer::Calls& calls = io.opcode == fabric::Opcode::flush ? peer.flushes : peer.writes;
    calls.start();
    io.done = [round = round.get(), &calls](const std::exception_ptr& error) {
      calls.end(error);
      round->end_step(error);
    };
    io.stop = stop_;
    io.share = share_;
    std::vector<Io>& share = shares[io.channel->worker_.index()];
    share.reserve(ios.size());
    share.push_back(std::move(io));
  }
  for (auto& [index, share] : shares) {
    Worker& worker = share.front().channel->worker_;
    worker.post([&worker, share = std::move(share)]() mutable {
      for (Io& io : share) {
        const layout::DeviceId device = io.channel->controller().device;
        worker.enqueue(device, std::move(io));
      }
    });
  }
}

void BlobWriter::add_segment(layout::Segment segment, std::vector<std::shared_ptr<Channel>> channels) {
  assert(segment.offset == capacity() && channels.size() == segment.shards.size());
  for (const auto& channel : channels) peer_of(*channel);
  segments_.push_back(std::make_unique<OpenSegment>(std::move(segment), std::move(channels)));
}

uint64_t BlobWriter::capacity() const { return segments_.empty() ? 0 : segments_.back()->segment.end(); }

void BlobWriter::write(uint64_t offset, std::span<const std::byte> bytes, Done done,
                       std::span<const layout::Tag> tags) {
  assert(offset + bytes.size() <= capacity());
  std::vector<Io> ios;
  std::vector<layout::Transfer> transfers;
  auto open = std::partition_point(segments_.begin(), segments_.end(),
                                   [offset](const auto& candidate) { return candidate->segment.end() <= offset; });
  for (uint64_t planned = 0; planned < bytes.size(); ++open) {
    const layout::Segment& segment = (*open)->segment;
    const uint64_t length = std::min<uint64_t>(bytes.size() - planned, segment.end() - (offset + planned));
    transfers.clear();
    layout::plan(segment, offset + planned, length, planned, transfers);
    planned += length;
    for (const layout::Transfer& transfer : transfers) {
      auto stored = bytes.subspan(transfer.buffer_offset, transfer.wanted);
      std::shared_ptr<Bytes> storage;
      if (segment.is_encrypted && cipher_) {
        storage = (*open)->encrypt(*cipher_, transfer, stored);
        stored = std::span(*storage).first(stored.size());
      } else if (segment.is_encrypted) {
        assert(tags.size() >= layout::divide_up(bytes.size(), segment.chunk_bytes));
        std::copy_n(&tags[transfer.buffer_offset / segment.chunk_bytes],
                    layout::divide_up(stored.size(), segment.chunk_bytes),
                    &(*open)->shard(transfer.shard_index).tags[transfer.first_chunk()]);
      }
      (*open)->write(transfer, stored, std::move(storage), ios);
    }
  }
  run(std::move(ios), std::move(done));
}

void BlobWriter::seal(uint64_t size, Done done) {
  assert(size <= capacity());
  std::vector<Io> parity;
  for (const auto& open : segments_) {
    layout::Segment& segment = open->segment;
    const uint64_t kept = std::min(segment.bytes, size - std::min(size, segment.offset));
    for (const layout::Extent& extent : layout::shorten(segment, kept)) unused_.push_back(extent);
    open->write_last_parity(parity);
  }
  run(std::move(parity), std::move(done));
}

void BlobWriter::finish(uint64_t size, Done done) {
  seal(size, [this, done = std::move(done)](const std::exception_ptr& error) mutable {
    error ? done(error) : write_tables_and_flush(std::move(done));
  });
}

void BlobWriter::write_tables_and_flush(Done done) {
  std::vector<Io> tables;
  std::vector<Io> flushes;
  std::set<std::shared_ptr<Channel>> written;
  for (const auto& open : segments_) {
    open->write_tables(tables);
    for (size_t i = 0; i < open->segment.shards.size(); ++i) {
      const std::shared_ptr<Channel>& channel = open->shard(i).channel;
      if (!written.insert(channel).second) continue;
      flushes.push_back({.opcode = fabric::Opcode::flush, .channel = channel});
      // To see that the writes went to the device's own drive. An open file cannot become another.
      if (!channel->controller().host_nqn.empty()) flushes.emplace_back(Io::ping(nullptr)).channel = channel;
    }
  }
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

std::vector<layout::Segment> BlobWriter::written_data() const {
  std::vector<layout::Segment> written = sealed_segments();
  for (layout::Segment& segment : written) {
    segment.shards.resize(segment.data_shards());
    segment.parity = 0;
  }
  return written;
}

std::vector<layout::Segment> BlobWriter::sealed_segments() const {
  std::vector<layout::Segment> sealed;
  for (const auto& open : segments_) {
    if (open->segment.bytes == 0) continue;
    layout::Segment& segment = sealed.emplace_back(open->segment);
    for (size_t i = 0; i < segment.shards.size(); ++i) {
      segment.shards[i].checksums = open->shard(i).checksums;
      segment.shards[i].tags = open->tags_of(i);
      segment.shards[i].table_digest.clear();
    }
  }
  return sealed;
}

std::set<layout::DeviceId> BlobWriter::failed_devices() const {
  std::set<layout::DeviceId> devices;
  for (const Peer& peer : peers_) {
    if (peer.writes.has_failed || peer.flushes.has_failed || peer.channel.broken())
      devices.insert(peer.channel.controller().device);
  }
  return devices;
}

uint32_t BlobWriter::crc32c() const {
  uint32_t crc = 0;
  for (const auto& open : segments_) {
    const layout::Segment& segment = open->segment;
    const uint64_t unit = segment.stripe_unit_bytes;
    const size_t width = segment.data_shards();
    for (uint64_t at = 0; at < segment.bytes; at += segment.chunk_bytes) {
      const uint64_t chunk = (at / unit / width * unit + at % unit) / segment.chunk_bytes;
      const OpenShard& shard = open->shards[at / unit % width];
      crc = layout::join_crc32c(crc, (segment.is_encrypted ? shard.plain_checksums : shard.checksums)[chunk],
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
