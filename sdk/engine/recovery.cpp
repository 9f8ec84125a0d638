#include "sdk/engine/recovery.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "layout/parity.h"
#include "sdk/engine/aligned_bytes.h"
#include "sdk/engine/decode.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

// Works through a stripe in slices: the same whole chunks of every shard.
class Recovery : public std::enable_shared_from_this<Recovery> {
 public:
  Recovery(Worker& worker, const ShardReader& reader, const Read& read, std::span<const layout::Transfer> stripe,
           std::span<const std::exception_ptr> errors, Done done)
      : worker_(worker),
        reader_(reader),
        read_(read),
        segment_(reader.segment),
        stripe_(stripe),
        errors_(errors),
        done_(std::move(done)),
        slice_bytes_(std::max<uint64_t>(SlicePool::kSliceBytes, segment_.chunk_bytes)),
        shards_(segment_.shards.size()) {
    for (size_t index = 0; index < stripe.size(); ++index) {
      if (!errors[index]) continue;
      const layout::Transfer& lost = stripe[index];
      note_failure(shards_[shard_tried(lost, errors[index])], errors[index]);
      // Cut at every edge of a lost transfer, so that each covers a slice or misses it.
      edges_[lost.shard_offset] += 1;
      edges_[layout::round_up(lost.shard_offset + lost.bytes, segment_.chunk_bytes)] -= 1;
    }
  }

  void next_slice() {
    start_ = end_;
    while (!edges_.empty() && (losses_here_ == 0 || edges_.begin()->first == start_)) {
      start_ = edges_.begin()->first;
      losses_here_ += edges_.extract(edges_.begin()).mapped();
    }
    if (losses_here_ == 0) {
      for (Shard& shard : shards_) worker_.slices().give_back(std::move(shard.storage), slice_bytes_);
      return done_(nullptr);
    }
    end_ = std::min(start_ + slice_bytes_, edges_.begin()->first);

    for (size_t index = 0; index < shards_.size(); ++index) {
      shards_[index].lost = nullptr;
      shards_[index].bytes = {};
      shards_[index].is_known = length_of(index) == 0;
      shards_[index].was_asked = false;
    }
    for (size_t index = 0; index < stripe_.size(); ++index) {
      const layout::Transfer& transfer = stripe_[index];
      Shard& shard = shards_[transfer.shard_index];
      const uint64_t length = length_of(transfer.shard_index);
      if (length == 0 || start_ < transfer.shard_offset || start_ + length > transfer.shard_offset + transfer.bytes)
        continue;
      if (errors_[index]) {
        shard.lost = &transfer;
      } else if (transfer.in_place()) {
        shard.bytes = place_of(transfer, read_).subspan(start_ - transfer.shard_offset, length);
        shard.is_known = true;
      }
    }
    advance();
  }

 private:
  // The order in which shards are asked. Damage in one place says little of the next, and a device may be back.
  enum class Standing { sound, slow, damaged, away };

  struct Shard {
    Standing standing = Standing::sound;
    AlignedBytes storage;
    TableCache::Table table;
    size_t table_tries = 0;
    // For this slice.
    const layout::Transfer* lost = nullptr;
    std::span<const std::byte> bytes;
    bool is_known = false;
    bool was_asked = false;
  };

  // Any copy may have been.
  size_t shard_tried(const layout::Transfer& lost, const std::exception_ptr& error) const {
    if (segment_.is_coded()) return lost.shard_index;
    const layout::DeviceId device = error_in(error).device();
    size_t copy = 0;
    while (copy + 1 < shards_.size() && segment_.shards[copy].extent.device != device) ++copy;
    return copy;
  }

  uint64_t length_of(size_t shard) const { return std::clamp(segment_.shard_bytes(shard), start_, end_) - start_; }

  std::span<std::byte> storage_of(Shard& shard) const {
    if (!shard.storage) shard.storage = worker_.slices().take(slice_bytes_);
    return {shard.storage.get(), slice_bytes_};
  }

  void note_failure(Shard& shard, const std::exception_ptr& error) {
    const Error cause = error_in(error);
    if (cause.fault() == Fault::slow) {
      shard.standing = Standing::slow;
      return;
    }
    shard.standing = cause.shows_damage() ? Standing::damaged : Standing::away;
    // That a device is away matters most to the caller, which may have another way to it.
    if (!failure_ || shard.standing == Standing::away) failure_ = error;
  }

  void advance() {
    if (reader_.stop.stop_requested()) {
      return done_(std::make_exception_ptr(Error(Fault::cancelled, segment_.shards[0].extent.device, "cancelled")));
    }
    const size_t known = std::ranges::count(shards_, true, &Shard::is_known);
    const bool has_all = std::ranges::all_of(shards_, [](const Shard& one) { return one.is_known || !one.lost; });
    if (!has_all && known < segment_.data_shards()) return ask_for(segment_.data_shards() - known);
    if (((!has_all && segment_.is_coded()) || segment_.is_encrypted) && ask_for_a_table()) return;
    if (const std::exception_ptr error = has_all ? nullptr : rebuild()) {
      if (!wait_for_late_shards()) done_(error);
      return;
    }
    if (const std::exception_ptr error = deliver_slice()) return done_(error);
    next_slice();
  }

  static bool needs_patience(const Shard& shard) {
    return shard.standing == Standing::slow || shard.standing == Standing::away;
  }

  // Of slow devices, one that has been silent for long may be hung. Small differences are left out.
  using Rank = std::tuple<Standing, int64_t, bool>;
  Rank rank_of(size_t index) const {
    const Shard& shard = shards_[index];
    if (shard.standing != Standing::slow) return {shard.standing, 0, false};
    const auto waited = reader_.source.longest_wait(segment_.shards[index].extent.device);
    return {shard.standing, waited / std::chrono::milliseconds(250), shard.lost == nullptr};
  }

  void ask_for(size_t count) {
    std::vector<size_t> asked;
    for (size_t index = 0; index < shards_.size(); ++index) {
      if (!shards_[index].is_known && !shards_[index].was_asked) asked.push_back(index);
    }
    if (asked.empty()) return give_up();
    std::vector<Rank> ranks(shards_.size());
    for (const size_t index : asked) ranks[index] = rank_of(index);
    std::ranges::stable_sort(asked, {}, [&ranks](size_t index) { return ranks[index]; });
    // If all that are wanted must be waited for anyway, the others are of no use.
    const auto is_wanted = [this](size_t index) { return shards_[index].lost && !shards_[index].is_known; };
    const auto spare = asked.begin() + static_cast<ptrdiff_t>(std::min(count, asked.size()));
    if (std::none_of(spare, asked.end(), is_wanted) && wait_for_late_shards()) return;
    // Of those that are away, any may be the one that comes back.
    if (shards_[asked.front()].standing != Standing::away) {
      std::erase_if(asked, [this](size_t index) { return shards_[index].standing == Standing::away; });
      asked.resize(std::min(count, asked.size()));
    }
    ask(asked);
  }

  // False if there is none.
  bool wait_for_late_shards() {
    std::vector<size_t> late;
    for (size_t index = 0; index < shards_.size(); ++index) {
      if (is_merely_late(index)) late.push_back(index);
    }
    if (late.empty()) return false;
    ask(late);
    return true;
  }

  bool is_merely_late(size_t index) const {
    const Shard& shard = shards_[index];
    return shard.lost && !shard.is_known && !shard.was_asked && shard.standing == Standing::slow;
  }

  void ask(const std::vector<size_t>& asked) {
    in_flight_ = asked.size();
    for (const size_t index : asked) {
      Shard& shard = shards_[index];
      const bool fails_fast = !needs_patience(shard);
      reader_.read(index, start_, length_of(index), storage_of(shard), fails_fast,
                   [self = shared_from_this(), index, fails_fast](const std::exception_ptr& error) {
                     self->arrived(index, fails_fast, error);
                   });
    }
  }

  void arrived(size_t index, bool failed_fast, const std::exception_ptr& error) {
    Shard& shard = shards_[index];
    if (error) {
      note_failure(shard, error);
      shard.was_asked = !failed_fast || !needs_patience(shard);
    } else {
      shard.standing = Standing::sound;
      shard.bytes = storage_of(shard).first(length_of(index));
      shard.is_known = true;
    }
    if (--in_flight_ == 0) advance();
  }

  // False if it has the table of each shard that is to be rebuilt or decrypted.
  bool ask_for_a_table() {
    for (size_t index = 0; index < segment_.data_shards(); ++index) {
      Shard& shard = shards_[index];
      if (!shard.lost || (shard.is_known && !segment_.is_encrypted) || !reader_.has_table(index)) continue;
      if (!shard.table) shard.table = reader_.cached_table(index);
      if (shard.table) continue;
      // Each parity shard and then the shard itself, failing fast and then waiting.
      const size_t holders = segment_.parity + 1;
      const size_t turn = shard.table_tries++;
      if (turn >= 2 * holders) {
        if (!wait_for_late_shards()) give_up();
        return true;
      }
      const size_t holder = turn % holders == segment_.parity ? index : segment_.data_shards() + turn % holders;
      reader_.read_table(segment_.is_coded() ? index : holder, holder, turn < holders,
                         [self = shared_from_this(), &shard](TableCache::Table table, const std::exception_ptr& error) {
                           if (!self->failure_ && error && error_in(error).fault() != Fault::slow)
                             self->failure_ = error;
                           shard.table = std::move(table);
                           self->advance();
                         });
      return true;
    }
    return false;
  }

  std::exception_ptr rebuild() {
    std::vector<size_t> sources;
    std::vector<size_t> wanted;
    for (size_t index = 0; index < shards_.size(); ++index) {
      if (shards_[index].is_known && sources.size() < segment_.data_shards()) sources.push_back(index);
      if (!shards_[index].is_known && shards_[index].lost) wanted.push_back(index);
    }
    if (!segment_.is_coded()) {
      shards_[0].bytes = shards_[sources[0]].bytes;
      return nullptr;
    }
    const size_t length = length_of(0);
    std::vector<const std::byte*> inputs;
    inputs.reserve(sources.size());
    for (const size_t index : sources) inputs.push_back(padded(shards_[index], length));
    std::vector<std::byte*> outputs;
    outputs.reserve(wanted.size());
    for (const size_t index : wanted) {
      const layout::Transfer& lost = *shards_[index].lost;
      const bool fits = lost.in_place() && length_of(index) == length;
      outputs.push_back(fits ? &place_of(lost, read_)[start_ - lost.shard_offset] : storage_of(shards_[index]).data());
      shards_[index].bytes = {outputs.back(), length_of(index)};
    }
    layout::Coder::for_rebuilding(segment_.data_shards(), sources, wanted).make(inputs, length, outputs);
    for (const size_t index : wanted) {
      if (auto error = reader_.verify(index, start_, shards_[index].bytes, shards_[index].table)) return error;
    }
    return nullptr;
  }

  const std::byte* padded(Shard& shard, size_t length) const {
    if (shard.bytes.size() == length) return shard.bytes.data();
    const auto room = storage_of(shard).first(length);
    if (shard.bytes.data() != room.data()) std::copy_n(shard.bytes.data(), shard.bytes.size(), room.data());
    std::ranges::fill(room.subspan(shard.bytes.size()), std::byte{0});
    return room.data();
  }

  std::exception_ptr deliver_slice() {
    for (Shard& shard : shards_) {
      if (!shard.lost) continue;
      const layout::Transfer& lost = *shard.lost;
      const VerifiedChunks chunks{shard.bytes, start_, shard.table, lost.shard().extent.device};
      std::byte* scratch = segment_.is_encrypted ? storage_of(shard).data() : nullptr;
      if (auto error = deliver(lost, read_, chunks, scratch)) return error;
      const uint64_t wanted_start = lost.shard_offset + lost.skipped;
      const uint64_t delivered = std::min(end_, wanted_start + lost.wanted) - std::max(start_, wanted_start);
      if (failure_) {
        worker_.count_recovered(delivered);
      } else if (!segment_.is_coded() || !shard.is_known) {
        worker_.count_steered(delivered);
      }
    }
    return nullptr;
  }

  void give_up() {
    const Error cause = error_in(failure_);
    done_(std::make_exception_ptr(cause.with_more("; and too few of the segment's other shards can be read")));
  }

  Worker& worker_;
  const ShardReader reader_;
  const Read& read_;
  const layout::Segment& segment_;
  const std::span<const layout::Transfer> stripe_;
  const std::span<const std::exception_ptr> errors_;
  const Done done_;
  const uint64_t slice_bytes_;
  std::vector<Shard> shards_;
  std::map<uint64_t, int> edges_;  // By offset in the shards: how many more transfers are lost from there on.
  int losses_here_ = 0;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  size_t in_flight_ = 0;
  std::exception_ptr failure_;  // Null while shards are only slow.
};

}  // namespace

void recover(Worker& worker, const ShardReader& reader, const Read& read, std::span<const layout::Transfer> stripe,
             std::span<const std::exception_ptr> errors, Done done) {
  std::make_shared<Recovery>(worker, reader, read, stripe, errors, std::move(done))->next_slice();
}

size_t first_choice(const layout::Transfer& transfer) {
  const layout::Segment& segment = *transfer.segment;
  if (segment.data_shards() > 1) return transfer.shard_index;
  return transfer.shard_offset / segment.stripe_unit_bytes % segment.shards.size();
}

}  // namespace crowfly::engine
