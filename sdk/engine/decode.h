#pragma once

// The decode stage, through which every read passes, whatever its source: verify (shard_reader.h),
// rebuild what failed (recovery.h), and then decrypt and deliver.

#include <exception>
#include <span>

#include "layout/plan.h"
#include "sdk/engine/bounce_pool.h"
#include "sdk/engine/engine.h"
#include "sdk/engine/shard_reader.h"

namespace crowfly::engine {

// Where a transfer's bytes belong.
inline std::span<std::byte> place_of(const layout::Transfer& transfer, const Read& read) {
  return read.destination.subspan(transfer.buffer_offset, transfer.wanted);
}

// Whole chunks of a transfer, as they are stored, that match their checksums.
struct VerifiedChunks {
  std::span<const std::byte> bytes;
  uint64_t shard_offset;
  const TableCache::Table& table;  // Their shard's, if it has one and they are encrypted.
  layout::DeviceId device;         // For an error to name.
};

// Decrypts the chunks, and puts what the read wants of them in its destination, where they may be already. Encrypted
// chunks need as much `scratch`, which may also be where they are. Null on success.
std::exception_ptr deliver(const layout::Transfer& transfer, const Read& read, const VerifiedChunks& chunks,
                           std::byte* scratch);

// Takes one transfer at a time from a shard to the destination. Only a large bounce buffer makes it allocate, once.
class TransferRead {
 public:
  explicit TransferRead(BouncePool& bounces) : bounces_(bounces) {}

  // With `may_recover`, the caller will turn to other shards if this one fails. The transfer and the read must outlive
  // `done`, which may destroy this or start it again.
  void start(const ShardReader& reader, const layout::Transfer& transfer, size_t shard, const Read& read,
             bool may_recover, Done done);

  // Whether, with `may_recover`, a transfer is left in place as ciphertext, since its stripe may yet be rebuilt from
  // that. The caller delivers it once the stripe is whole.
  static bool defers(const layout::Transfer& transfer) {
    return transfer.segment->is_encrypted && transfer.segment->is_coded() && transfer.in_place();
  }
  const TableCache::Table& table() const { return shard_read_.table(); }  // Once it has succeeded.

 private:
  void arrived(std::exception_ptr error);

  BouncePool& bounces_;
  BouncePool::Bounce bounce_;
  ShardRead shard_read_;
  const layout::Transfer* transfer_ = nullptr;
  const Read* read_ = nullptr;
  layout::DeviceId device_{};
  std::span<std::byte> landing_;
  bool is_deferred_ = false;
  Done done_;
};

}  // namespace crowfly::engine
