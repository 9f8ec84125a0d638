#include "sdk/engine/read_job.h"

#include <algorithm>
#include <cstring>

#include "layout/plan.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/decryption.h"
#include "sdk/engine/recovery.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kLanesPerWorker = 8;  // Fewer are not worth waking another thread for.

struct Job;

// Takes the job's transfers one at a time, on one worker, until none is left or one has failed for good. It allocates
// nothing for a transfer: its callbacks hold a bare pointer, and it keeps its job alive until it ends.
class Lane {
 public:
  void start(std::shared_ptr<Job> job, Worker& worker) {
    job_ = std::move(job);
    worker_ = &worker;
    take_next();
  }

 private:
  void take_next();
  void arrived(const std::exception_ptr& of_read);
  std::exception_ptr decrypt_arrived();
  std::exception_ptr decrypt_rest_of_stripe() const;
  void go_on(const std::exception_ptr& error) { error ? end(error) : take_next(); }
  void end(const std::exception_ptr& error);
  const layout::Transfer& transfer() const;
  ShardReader reader() const;
  std::span<std::byte> wanted() const;
  size_t choose_shard() const;

  std::shared_ptr<Job> job_;
  Worker* worker_ = nullptr;
  size_t index_ = 0;
  size_t shard_ = 0;
  BouncePool::Bounce bounce_;
  ShardRead read_;
};

struct Decryption {
  std::span<layout::Tag> tags;
  TableCache::Table table{};  // Kept while its chunks wait for the rest of their stripe.
};

struct Plan {
  explicit Plan(std::span<const Read> reads) {
    transfers.reserve(reads.size());
    buffers.reserve(reads.size());
    for (const Read& read : reads) {
      const size_t planned = transfers.size();
      if (!read.buffer.empty()) layout::plan(*read.layout, read.offset, read.buffer.size(), transfers);
      buffers.resize(transfers.size(), read.buffer);
      const auto added = std::span(transfers).subspan(planned);
      if (std::ranges::any_of(added, [](const auto& one) { return one.segment->is_encrypted; })) {
        decryptions.resize(transfers.size(), {read.tags});
      }
    }
  }

  std::vector<layout::Transfer> transfers;
  std::vector<std::span<std::byte>> buffers;  // For each, that of its read.
  std::vector<Decryption> decryptions;        // For each, as far as the last that is encrypted.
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
  std::vector<Lane> lanes;
  std::atomic<size_t> next_transfer = 0;
  Countdown countdown;
};

const layout::Transfer& Lane::transfer() const { return job_->transfers[index_]; }

ShardReader Lane::reader() const {
  return {*worker_, *job_->tables, job_->stop, *transfer().blob, *transfer().segment, job_->share};
}

std::span<std::byte> Lane::wanted() const {
  return job_->buffers[index_].subspan(transfer().buffer_offset, transfer().wanted);
}

size_t Lane::choose_shard() const {
  const std::vector<layout::Shard>& shards = transfer().segment->shards;
  const size_t first = first_choice(transfer());
  if (transfer().segment->data_shards() > 1 || shards.size() == 1) return first;
  for (size_t turn = 0; turn < shards.size(); ++turn) {
    const size_t copy = (first + turn) % shards.size();
    if (worker_->passes_by(shards[copy].extent.device)) continue;
    if (turn > 0) worker_->count_steered(transfer().wanted);
    return copy;
  }
  return first;
}

void Lane::take_next() {
  index_ = job_->next_transfer++;
  if (index_ >= job_->transfers.size() || job_->countdown.failed()) return end(nullptr);
  const layout::Transfer& next = transfer();
  if (!next.in_place()) bounce_ = worker_->bounces().take(next.device_bytes());
  shard_ = choose_shard();
  read_.start(reader(), shard_, next.shard_offset, next.bytes, next.in_place() ? wanted() : bounce_.bytes,
              /*is_hasty=*/next.segment->parity > 0, [this](const std::exception_ptr& error) { arrived(error); });
}

// What is in place in a coded stripe stays ciphertext for now, since it may be needed to rebuild the rest.
std::exception_ptr Lane::decrypt_arrived() {
  const layout::Transfer& arrived = transfer();
  Decryption& decryption = job_->decryptions[index_];
  if (arrived.in_place() && arrived.segment->is_coded()) {
    decryption.table = read_.table();
    return nullptr;
  }
  const auto chunks = arrived.in_place() ? wanted() : bounce_.bytes.first(arrived.bytes);
  return decrypt(arrived, read_.table(), arrived.shard_offset, chunks, chunks.data(), decryption.tags,
                 arrived.segment->shards[shard_].extent.device);
}

std::exception_ptr Lane::decrypt_rest_of_stripe() const {
  if (!transfer().segment->is_encrypted || !transfer().segment->is_coded()) return nullptr;
  const Job::Stripe& stripe = *job_->stripe_of[index_];
  for (size_t index = stripe.first; index < stripe.first + stripe.count; ++index) {
    const layout::Transfer& one = job_->transfers[index];
    if (job_->errors[index] || !one.in_place()) continue;
    const auto chunks = job_->buffers[index].subspan(one.buffer_offset, one.wanted);
    const auto& [tags, table] = job_->decryptions[index];
    if (auto error = decrypt(one, table, one.shard_offset, chunks, chunks.data(), tags, one.shard().extent.device))
      return error;
  }
  return nullptr;
}

void Lane::arrived(const std::exception_ptr& of_read) {
  const bool is_encrypted = transfer().segment->is_encrypted;
  const std::exception_ptr error = !of_read && is_encrypted ? decrypt_arrived() : of_read;
  if (!transfer().in_place()) {
    if (!error) std::memcpy(wanted().data(), &bounce_.bytes[transfer().skipped], transfer().wanted);
    worker_->bounces().give_back(std::move(bounce_));
  }
  if (transfer().segment->parity == 0 || (error && error_in(error).fault() == Fault::cancelled)) return go_on(error);

  Job::Stripe& stripe = *job_->stripe_of[index_];
  job_->errors[index_] = error;
  if (++stripe.ended < stripe.count) return take_next();
  const auto errors = std::span(job_->errors).subspan(stripe.first, stripe.count);
  if (std::ranges::all_of(errors, std::logical_not())) return go_on(decrypt_rest_of_stripe());
  recover(reader(), std::span(job_->transfers).subspan(stripe.first, stripe.count), errors, job_->buffers[index_],
          is_encrypted ? job_->decryptions[index_].tags : std::span<layout::Tag>(),
          [this](const std::exception_ptr& failure) { go_on(failure ? failure : decrypt_rest_of_stripe()); });
}

void Lane::end(const std::exception_ptr& error) {
  const std::shared_ptr<Job> job = std::move(job_);
  job->countdown.end_step(error);
}

}  // namespace

void start_reads(std::span<const Read> reads, std::shared_ptr<const void> owner,
                 const std::vector<std::unique_ptr<Worker>>& workers, size_t first_worker, TableCache& tables,
                 Done done, std::stop_token stop, const Share& share) {
  Plan plan(reads);
  if (plan.transfers.empty()) return done(nullptr);
  const auto job = std::make_shared<Job>(std::move(plan), std::move(done));
  job->owner = std::move(owner);
  job->tables = &tables;
  job->stop = std::move(stop);
  job->share = share;
  const size_t sharing = std::min<size_t>(workers.size(), layout::divide_up(job->lanes.size(), kLanesPerWorker));
  for (size_t part = 0; part < sharing; ++part) {
    Worker& worker = *workers[(first_worker + part) % workers.size()];
    worker.post([job, &worker, part, sharing] {
      for (size_t lane = part; lane < job->lanes.size(); lane += sharing) job->lanes[lane].start(job, worker);
    });
  }
}

}  // namespace crowfly::engine
