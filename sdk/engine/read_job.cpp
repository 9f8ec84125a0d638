#include "sdk/engine/read_job.h"

#include <algorithm>
#include <cstring>

#include "layout/checksum.h"
#include "layout/crc.h"
#include "layout/plan.h"
#include "sdk/engine/countdown.h"
#include "sdk/engine/table_cache.h"
#include "sdk/engine/worker.h"

namespace crowfly::engine {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kLanesPerWorker = 8;  // Fewer are not worth waking another thread for.

struct Job {
  Job(std::vector<layout::Transfer> planned, Done done)
      : transfers(std::move(planned)),
        lanes(std::min(transfers.size(), kMaxLanes)),
        countdown(lanes, std::move(done)) {}

  std::shared_ptr<const layout::Layout> layout;
  std::span<std::byte> buffer;
  TableCache* tables = nullptr;
  std::stop_token stop;
  const std::vector<layout::Transfer> transfers;
  const size_t lanes;
  std::atomic<size_t> next_transfer = 0;
  Countdown countdown;
};

// Takes the job's transfers one at a time, on one worker, until none is left or one has failed.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  Lane(std::shared_ptr<Job> job, Worker& worker) : job_(std::move(job)), worker_(worker) {}

  void take_next() {
    const size_t index = job_->next_transfer++;
    if (index >= job_->transfers.size() || job_->countdown.failed()) return job_->countdown.end_step(nullptr);
    transfer_ = &job_->transfers[index];
    const layout::Shard& shard = transfer_->shard();

    table_ = shard.table_digest.empty() ? nullptr : job_->tables->find(shard.table_digest);
    const bool needs_table = !shard.table_digest.empty() && !table_;
    reads_left_ = needs_table ? 2 : 1;
    if (needs_table) {
      raw_table_.resize(layout::round_up(table_bytes(), layout::kBlockBytes));
      const uint64_t data_bytes = transfer_->segment->shard_bytes(transfer_->shard_index);
      read(shard.extent.offset_bytes() + layout::round_up(data_bytes, layout::kBlockBytes), raw_table_);
    }
    if (!transfer_->in_place()) bounce_ = worker_.bounces().take(transfer_->device_bytes());
    read(transfer_->device_offset(), landing());
  }

 private:
  layout::DeviceId device() const { return transfer_->shard().extent.device; }
  size_t table_bytes() const { return transfer_->segment->shard_chunks(transfer_->shard_index) * sizeof(uint32_t); }
  std::span<std::byte> wanted() const { return job_->buffer.subspan(transfer_->buffer_offset, transfer_->wanted); }
  std::span<std::byte> landing() { return transfer_->in_place() ? wanted() : bounce_.bytes; }

  void read(uint64_t offset_bytes, std::span<std::byte> into) {
    worker_.enqueue(
        device(), {fabric::Opcode::read, offset_bytes, into,
                   [lane = shared_from_this()](const std::exception_ptr& error) { lane->arrived(error); }, job_->stop});
  }

  void arrived(const std::exception_ptr& error) {
    if (error) error_ = error;
    if (--reads_left_ > 0) return;
    if (!error_) error_ = verify();
    if (error_) return job_->countdown.end_step(error_);
    if (!transfer_->in_place()) {
      std::memcpy(wanted().data(), &bounce_.bytes[transfer_->skipped], transfer_->wanted);
      worker_.bounces().give_back(std::move(bounce_));
    }
    take_next();
  }

  std::exception_ptr verify() {
    const layout::Shard& shard = transfer_->shard();
    if (!shard.table_digest.empty() && !table_) {
      const auto packed = std::span(raw_table_).first(table_bytes());
      if (layout::checksum(layout::Algorithm::sha256, packed).digest != shard.table_digest) {
        return corrupt("the checksum table of the extent", shard.extent.first_block);
      }
      table_ = std::make_shared<std::vector<uint32_t>>(layout::unpack_checksums(layout::chars_of(packed)));
      job_->tables->add(shard.table_digest, table_);
    }
    const std::vector<uint32_t>& checksums = table_ ? *table_ : shard.checksums;
    const uint64_t chunk_bytes = transfer_->segment->chunk_bytes;
    uint64_t chunk = transfer_->first_chunk();
    for (uint64_t at = 0; at < transfer_->bytes; at += chunk_bytes, ++chunk) {
      const auto bytes = landing().subspan(at, std::min(chunk_bytes, transfer_->bytes - at));
      if (chunk >= checksums.size() || layout::crc32c(bytes) != checksums[chunk]) {
        return corrupt("the chunk", (transfer_->device_offset() + at) / layout::kBlockBytes);
      }
    }
    return nullptr;
  }

  std::exception_ptr corrupt(const std::string& what, uint64_t block) const {
    return std::make_exception_ptr(Error(Fault::corrupt, device(),
                                         what + " at block " + std::to_string(block) +
                                             " does not match its checksum; the stored bytes are damaged, so check the "
                                             "drive and upload the object again"));
  }

  const std::shared_ptr<Job> job_;
  Worker& worker_;
  const layout::Transfer* transfer_ = nullptr;
  int reads_left_ = 0;
  std::exception_ptr error_;
  TableCache::Table table_;
  std::vector<std::byte> raw_table_;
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
