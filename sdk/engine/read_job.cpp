#include "sdk/engine/read_job.h"

#include <algorithm>
#include <optional>

#include "layout/plan.h"
#include "sdk/engine/cached_source.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/decode.h"
#include "sdk/engine/recovery.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kLanesPerWorker = 8;  // Fewer are not worth waking another thread for.

struct Job;

// A read's own source, whose answers it brings back to a worker's thread.
struct RelayedSource final : ChunkSource {
  void fetch(const ChunkRequest& request, Done done) override {
    source->fetch(request, [&to = *worker, done = std::move(done)](const std::exception_ptr& error) {
      to.post([done, error] { done(error); });
    });
  }
  uint64_t block_bytes() const override { return source->block_bytes(); }
  void note_failure(const layout::BlobVersion& blob, const std::exception_ptr& error) override {
    source->note_failure(blob, error);
  }
  bool avoids(layout::DeviceId device) override { return source->avoids(device); }
  Clock::duration longest_wait(layout::DeviceId device) const override { return source->longest_wait(device); }

  ChunkSource* source = nullptr;
  Worker* worker = nullptr;
};

// Takes the job's transfers one at a time, on one worker, until none is left or one has failed for good. It allocates
// nothing for a transfer: its callbacks hold a bare pointer, and it keeps its job alive until it ends.
class Lane {
 public:
  void start(std::shared_ptr<Job> job, Worker& worker) {
    job_ = std::move(job);
    worker_ = relay_.worker = &worker;
    transfer_read_.emplace(worker.bounces());
    take_next();
  }

 private:
  void take_next();
  void arrived(const std::exception_ptr& error);
  std::exception_ptr deliver_deferred() const;
  void go_on(const std::exception_ptr& error) { error ? end(error) : take_next(); }
  void end(const std::exception_ptr& error);
  const layout::Transfer& transfer() const;
  const Read& read() const;
  ChunkSource& source();
  ShardReader reader();
  size_t choose_shard();

  std::shared_ptr<Job> job_;
  Worker* worker_ = nullptr;
  RelayedSource relay_;
  std::optional<CachedSource> cached_;
  size_t index_ = 0;
  std::optional<TransferRead> transfer_read_;
};

struct Plan {
  explicit Plan(std::span<const Read> all) {
    transfers.reserve(all.size());
    reads.reserve(all.size());
    for (const Read& read : all) {
      const size_t bytes = read.destination.size();
      if (bytes > 0) layout::plan(*read.layout, read.offset, bytes, transfers);
      reads.resize(transfers.size(), read);
    }
  }

  std::vector<layout::Transfer> transfers;
  std::vector<Read> reads;  // For each, the one that it is part of.
};

struct Job : Plan {
  // The transfers of one stripe. Those that fail are recovered together, with the help of the rest.
  struct Stripe {
    size_t first = 0;
    size_t count = 0;
    std::atomic<size_t> ended = 0;
  };

  Job(Plan plan, Done done)
      : Plan(std::move(plan)), lanes(std::min(transfers.size(), kMaxLanes)), countdown(lanes.size(), std::move(done)) {
    if (std::ranges::any_of(transfers, [](const auto& one) { return one.segment->parity > 0; })) find_stripes();
  }

  void find_stripes() {
    errors.resize(transfers.size());
    if (std::ranges::any_of(transfers, [](const auto& one) { return one.segment->is_encrypted; })) {
      deferred_tables.resize(transfers.size());
    }
    stripes = std::vector<Stripe>(transfers.size());
    stripe_of.reserve(transfers.size());
    for (size_t index = 0; index < transfers.size(); ++index) {
      const layout::Transfer& transfer = transfers[index];
      const bool is_new = index == 0 || transfer.segment != transfers[index - 1].segment ||
                          transfer.stripe() != transfers[index - 1].stripe();
      stripes[index].first = index;
      stripe_of.push_back(is_new ? &stripes[index] : stripe_of.back());
      ++stripe_of.back()->count;
    }
  }

  std::shared_ptr<const void> owner;
  TableCache* tables = nullptr;
  std::stop_token stop;
  Share share;
  // These three are empty unless some segment has parity. A stripe has the index of its first transfer.
  std::vector<Stripe> stripes;
  std::vector<Stripe*> stripe_of;
  std::vector<std::exception_ptr> errors;
  std::vector<TableCache::Table> deferred_tables;  // Of the transfers that wait for the rest of their stripe.
  std::vector<Lane> lanes;
  std::atomic<size_t> next_transfer = 0;
  Countdown countdown;
};

const layout::Transfer& Lane::transfer() const { return job_->transfers[index_]; }

const Read& Lane::read() const { return job_->reads[index_]; }

ChunkSource& Lane::source() {
  if (read().cache != nullptr) return *cached_;
  if (read().source == nullptr) return *worker_;
  relay_.source = read().source;
  return relay_;
}

ShardReader Lane::reader() {
  return {source(), *job_->tables, job_->stop, *transfer().blob, *transfer().segment, job_->share};
}

size_t Lane::choose_shard() {
  const std::vector<layout::Shard>& shards = transfer().segment->shards;
  const size_t first = first_choice(transfer());
  if (transfer().segment->data_shards() > 1 || shards.size() == 1) return first;
  for (size_t turn = 0; turn < shards.size(); ++turn) {
    const size_t copy = (first + turn) % shards.size();
    if (source().avoids(shards[copy].extent.device)) continue;
    if (turn > 0) worker_->count_steered(transfer().wanted);
    return copy;
  }
  return first;
}

void Lane::take_next() {
  index_ = job_->next_transfer++;
  if (index_ >= job_->transfers.size() || job_->countdown.failed()) return end(nullptr);
  if (read().cache != nullptr) cached_.emplace(*worker_, *read().cache);
  transfer_read_->start(reader(), transfer(), choose_shard(), read(), /*may_recover=*/transfer().segment->parity > 0,
                        [this](const std::exception_ptr& error) { arrived(error); });
}

void Lane::arrived(const std::exception_ptr& error) {
  if (transfer().segment->parity == 0) return go_on(error);
  if (error) {
    if (error_in(error).fault() == Fault::cancelled) return end(error);
  } else if (TransferRead::defers(transfer())) {
    job_->deferred_tables[index_] = transfer_read_->table();
  }

  Job::Stripe& stripe = *job_->stripe_of[index_];
  job_->errors[index_] = error;
  if (++stripe.ended < stripe.count) return take_next();
  const auto errors = std::span(job_->errors).subspan(stripe.first, stripe.count);
  if (std::ranges::all_of(errors, std::logical_not())) return go_on(deliver_deferred());
  recover(*worker_, reader(), read(), std::span(job_->transfers).subspan(stripe.first, stripe.count), errors,
          [this](const std::exception_ptr& failure) { go_on(failure ? failure : deliver_deferred()); });
}

std::exception_ptr Lane::deliver_deferred() const {
  const Job::Stripe& stripe = *job_->stripe_of[index_];
  for (size_t index = stripe.first; index < stripe.first + stripe.count; ++index) {
    const layout::Transfer& one = job_->transfers[index];
    if (job_->errors[index] || !TransferRead::defers(one)) continue;
    const std::span<std::byte> place = place_of(one, read());
    const VerifiedChunks chunks{place, one.shard_offset, job_->deferred_tables[index], one.shard().extent.device};
    if (auto error = deliver(one, read(), chunks, place.data())) return error;
  }
  return nullptr;
}

void Lane::end(const std::exception_ptr& error) {
  const std::shared_ptr<Job> job = std::move(job_);
  job->countdown.end_step(error);
}

}  // namespace

// A short job runs on the worker whose turn it is, a long one on them all.
void Engine::read(std::span<const Read> reads, std::shared_ptr<const void> owner, Done done, std::stop_token stop,
                  const Share& share) {
  const size_t first_worker = turn_++;
  Plan plan(reads);
  if (plan.transfers.empty()) return done(nullptr);
  const auto job = std::make_shared<Job>(std::move(plan), std::move(done));
  job->owner = std::move(owner);
  job->tables = tables_.get();
  job->stop = std::move(stop);
  job->share = share;
  const size_t sharing = std::min<size_t>(workers_.size(), layout::divide_up(job->lanes.size(), kLanesPerWorker));
  for (size_t part = 0; part < sharing; ++part) {
    Worker& worker = *workers_[(first_worker + part) % workers_.size()];
    worker.post([job, &worker, part, sharing] {
      for (size_t lane = part; lane < job->lanes.size(); lane += sharing) job->lanes[lane].start(job, worker);
    });
  }
}

bool read_inline(const Read& read, ChunkSource& source, TableCache& tables) {
  thread_local BouncePool bounces;
  const std::stop_token no_stop;
  TransferRead transfer_read(bounces);
  for (const layout::Transfer& transfer : layout::plan(*read.layout, read.offset, read.destination.size())) {
    bool succeeded = false;
    transfer_read.start({source, tables, no_stop, *transfer.blob, *transfer.segment}, transfer, first_choice(transfer),
                        read, /*may_recover=*/false,
                        [&succeeded](const std::exception_ptr& error) { succeeded = !error; });
    if (!succeeded) return false;
  }
  return true;
}

}  // namespace crowfly::engine
