#include <algorithm>
#include <cstring>

#include "layout/parity.h"
#include "sdk/engine/shard_reader.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

// Works through a segment in slices: the same whole chunks of every shard. No shard stands in for another.
class Verifier : public std::enable_shared_from_this<Verifier> {
 public:
  Verifier(Worker& worker, TableCache& tables, std::shared_ptr<const layout::Layout> layout, Verification wanted,
           Done done)
      : worker_(worker),
        layout_(std::move(layout)),
        wanted_(std::move(wanted)),
        segment_(layout_->pieces.front().segments.front()),
        reader_{worker, tables, no_stop_, layout_->pieces.front().blob, segment_, wanted_.share},
        done_(std::move(done)),
        slice_bytes_(std::max<uint64_t>(SlicePool::kSliceBytes, segment_.chunk_bytes)),
        end_(wanted_.offset),
        limit_(wanted_.offset + std::min(wanted_.bytes, segment_.shard_bytes(0) - wanted_.offset)),
        shards_(segment_.shards.size()) {
    for (size_t index = 0; index < shards_.size(); ++index) {
      shards_[index].is_read = wanted_.devices.contains(segment_.shards[index].extent.device);
    }
  }

  void next_slice() {
    start_ = end_;
    if (start_ == limit_) return read_tables();
    end_ = std::min(start_ + slice_bytes_, limit_);
    for (size_t index = 0; index < shards_.size(); ++index) {
      if (!shards_[index].is_read || length_of(index) == 0) continue;
      ++in_flight_;
      reader_.read(
          index, start_, length_of(index), storage_of(shards_[index].storage), /*fails_fast=*/false,
          [self = shared_from_this(), index](const std::exception_ptr& error) { self->arrived(index, error); });
    }
    end_step();
  }

 private:
  struct Shard {
    bool is_read = false;  // It was asked for, and has not failed.
    AlignedBytes storage;
  };

  uint64_t length_of(size_t shard) const { return std::clamp(segment_.shard_bytes(shard), start_, end_) - start_; }

  std::span<std::byte> storage_of(AlignedBytes& storage) const {
    if (!storage) storage = worker_.slices().take(slice_bytes_);
    return {storage.get(), slice_bytes_};
  }

  // Afresh, since the chunks may have been verified by a cached one.
  void read_tables() {
    for (size_t holder = 0; limit_ == segment_.shard_bytes(0) && holder < shards_.size(); ++holder) {
      const size_t spares = segment_.is_coded() && holder >= segment_.data_shards() ? segment_.data_shards() : 0;
      for (size_t owner = 0; owner < shards_.size() && shards_[holder].is_read; ++owner) {
        if (!reader_.has_table(owner) || (owner != holder && owner >= spares)) continue;
        ++in_flight_;
        reader_.read_table(owner, holder, /*fails_fast=*/false,
                           [self = shared_from_this(), holder](const auto&, const std::exception_ptr& error) {
                             self->arrived(holder, error);
                           });
      }
    }
    end_step();
  }

  void arrived(size_t index, const std::exception_ptr& error) {
    if (error) {
      shards_[index].is_read = false;
      (error_in(error).shows_damage() ? damage_ : absence_) = error;
    }
    end_step();
  }

  void end_step() {
    if (--in_flight_ > 0) return;
    in_flight_ = 1;
    if (damage_ || start_ == limit_) return finish();
    if (!inconsistency_) compare();
    next_slice();
  }

  void compare() {
    const auto data = std::span(shards_).first(segment_.data_shards());
    if (segment_.parity == 0 || !std::ranges::all_of(data, &Shard::is_read)) return;
    const std::vector<std::byte*> expected =
        segment_.is_coded() ? make_parity() : std::vector(segment_.parity, data[0].storage.get());
    for (size_t index = data.size(); index < shards_.size(); ++index) {
      const Shard& shard = shards_[index];
      if (!shard.is_read || std::memcmp(shard.storage.get(), expected[index - data.size()], length_of(0)) == 0)
        continue;
      inconsistency_ = reader_.noted(std::make_exception_ptr(
          Error(Fault::inconsistent, segment_.shards[index].extent.device,
                std::string(segment_.is_coded() ? "its parity" : "its copy") +
                    " passes its checksums but does not match the data, so its writer got it wrong")));
      return;
    }
  }

  std::vector<std::byte*> make_parity() {
    std::vector<const std::byte*> inputs;
    inputs.reserve(segment_.data_shards());
    for (size_t index = 0; index < segment_.data_shards(); ++index) {
      const auto room = storage_of(shards_[index].storage).first(length_of(0));
      std::ranges::fill(room.subspan(length_of(index)), std::byte{0});
      inputs.push_back(room.data());
    }
    parity_.resize(segment_.parity);
    std::vector<std::byte*> outputs;
    outputs.reserve(parity_.size());
    for (AlignedBytes& storage : parity_) outputs.push_back(storage_of(storage).data());
    layout::Coder::for_parity(inputs.size(), outputs.size()).make(inputs, length_of(0), outputs);
    return outputs;
  }

  void finish() {
    for (Shard& shard : shards_) worker_.slices().give_back(std::move(shard.storage), slice_bytes_);
    for (AlignedBytes& storage : parity_) worker_.slices().give_back(std::move(storage), slice_bytes_);
    done_(damage_ ? damage_ : inconsistency_ ? inconsistency_ : absence_);
  }

  Worker& worker_;
  const std::shared_ptr<const layout::Layout> layout_;
  const Verification wanted_;
  const layout::Segment& segment_;
  const std::stop_token no_stop_;
  const ShardReader reader_;
  const Done done_;
  const uint64_t slice_bytes_;
  uint64_t start_ = 0;
  uint64_t end_;
  const uint64_t limit_;
  std::vector<Shard> shards_;
  std::vector<AlignedBytes> parity_;  // As it should be.
  size_t in_flight_ = 1;              // With one for the loop that asks, since a read may end at once.
  std::exception_ptr damage_;
  std::exception_ptr inconsistency_;
  std::exception_ptr absence_;
};

}  // namespace

void Engine::verify(std::shared_ptr<const layout::Layout> layout, Verification wanted, Done done) {
  Worker& worker = *workers_[turn_++ % workers_.size()];
  worker.post(
      [&worker, &tables = *tables_, layout = std::move(layout), wanted = std::move(wanted), done = std::move(done)] {
        std::make_shared<Verifier>(worker, tables, layout, wanted, done)->next_slice();
      });
}

}  // namespace crowfly::engine
