#include "sdk/engine/read_job.h"

#include <algorithm>
#include <cstring>
#include <list>

#include "layout/plan.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/recovery.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kLanesPerWorker = 8;  // Fewer are not worth waking another thread for.

struct Job {
  // The transfers of one stripe. Those that fail are recovered together, with the help of the rest.
  struct Stripe {
    size_t first = 0;
    size_t count = 0;
    std::atomic<size_t> ended = 0;
  };

  Job(std::vector<layout::Transfer> planned, Done done)
      : transfers(std::move(planned)), lanes(std::min(transfers.size(), kMaxLanes)), countdown(lanes, std::move(done)) {
    if (std::ranges::any_of(transfers, [](const auto& one) { return one.segment->parity > 0; })) find_stripes();
  }

  void find_stripes() {
    errors.resize(transfers.size());
    stripe_of.reserve(transfers.size());
    for (size_t index = 0; index < transfers.size(); ++index) {
      const layout::Transfer& transfer = transfers[index];
      if (index == 0 || transfer.segment != transfers[index - 1].segment ||
          transfer.stripe() != transfers[index - 1].stripe()) {
        stripes.emplace_back().first = index;
      }
      ++stripes.back().count;
      stripe_of.push_back(&stripes.back());
    }
  }

  std::shared_ptr<const layout::Layout> layout;
  std::span<std::byte> buffer;
  TableCache* tables = nullptr;
  std::stop_token stop;
  const std::vector<layout::Transfer> transfers;
  // These three are empty unless some segment has parity.
  std::list<Stripe> stripes;
  std::vector<Stripe*> stripe_of;
  std::vector<std::exception_ptr> errors;
  const size_t lanes;
  std::atomic<size_t> next_transfer = 0;
  Countdown countdown;
};

// Takes the job's transfers one at a time, on one worker, until none is left or one has failed for good.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  Lane(std::shared_ptr<Job> job, Worker& worker) : job_(std::move(job)), worker_(worker) {}

  void take_next() {
    index_ = job_->next_transfer++;
    if (index_ >= job_->transfers.size() || job_->countdown.failed()) return job_->countdown.end_step(nullptr);
    const layout::Transfer& transfer = job_->transfers[index_];
    if (!transfer.in_place()) bounce_ = worker_.bounces().take(transfer.device_bytes());
    reader().read(choose_shard(transfer), transfer.shard_offset, transfer.bytes,
                  transfer.in_place() ? wanted() : bounce_.bytes, /*is_hasty=*/transfer.segment->parity > 0,
                  [lane = shared_from_this()](const std::exception_ptr& error) { lane->arrived(error); });
  }

 private:
  ShardReader reader() const {
    const layout::Transfer& transfer = job_->transfers[index_];
    return {worker_, *job_->tables, job_->stop, *transfer.blob, *transfer.segment};
  }

  size_t choose_shard(const layout::Transfer& transfer) {
    const std::vector<layout::Shard>& shards = transfer.segment->shards;
    const size_t first = first_choice(transfer);
    if (transfer.segment->data_shards() > 1 || shards.size() == 1) return first;
    for (size_t turn = 0; turn < shards.size(); ++turn) {
      const size_t copy = (first + turn) % shards.size();
      if (worker_.passes_by(shards[copy].extent.device)) continue;
      if (turn > 0) worker_.count_steered(transfer.wanted);
      return copy;
    }
    return first;
  }

  std::span<std::byte> wanted() const {
    return job_->buffer.subspan(job_->transfers[index_].buffer_offset, job_->transfers[index_].wanted);
  }

  void arrived(const std::exception_ptr& error) {
    const layout::Transfer& transfer = job_->transfers[index_];
    if (!transfer.in_place()) {
      if (!error) std::memcpy(wanted().data(), &bounce_.bytes[transfer.skipped], transfer.wanted);
      worker_.bounces().give_back(std::move(bounce_));
    }
    if (transfer.segment->parity == 0 || (error && error_in(error).fault() == Fault::cancelled)) return go_on(error);

    Job::Stripe& stripe = *job_->stripe_of[index_];
    job_->errors[index_] = error;
    if (++stripe.ended < stripe.count) return take_next();
    const auto errors = std::span(job_->errors).subspan(stripe.first, stripe.count);
    if (std::ranges::all_of(errors, std::logical_not())) return take_next();
    recover(reader(), std::span(job_->transfers).subspan(stripe.first, stripe.count), errors, job_->buffer,
            [lane = shared_from_this()](const std::exception_ptr& failure) { lane->go_on(failure); });
  }

  void go_on(const std::exception_ptr& error) { error ? job_->countdown.end_step(error) : take_next(); }

  const std::shared_ptr<Job> job_;
  Worker& worker_;
  size_t index_ = 0;
  BouncePool::Bounce bounce_;
};

}  // namespace

void start_read(std::shared_ptr<const layout::Layout> layout, uint64_t offset, std::span<std::byte> buffer,
                const std::vector<std::unique_ptr<Worker>>& workers, size_t first_worker, TableCache& tables, Done done,
                std::stop_token stop) {
  const auto job = std::make_shared<Job>(layout::plan(*layout, offset, buffer.size()), std::move(done));
  job->layout = std::move(layout);
  job->buffer = buffer;
  job->tables = &tables;
  job->stop = std::move(stop);
  const size_t sharing = std::min<size_t>(workers.size(), layout::divide_up(job->lanes, kLanesPerWorker));
  for (size_t share = 0; share < sharing; ++share) {
    Worker& worker = *workers[(first_worker + share) % workers.size()];
    worker.post([job, &worker, share, sharing] {
      for (size_t lane = share; lane < job->lanes; lane += sharing) std::make_shared<Lane>(job, worker)->take_next();
    });
  }
}

}  // namespace crowfly::engine
