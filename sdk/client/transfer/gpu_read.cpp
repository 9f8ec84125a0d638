#include "sdk/client/transfer/gpu_read.h"

#include <algorithm>
#include <deque>

#include "sdk/client/gpu/copier.h"

namespace crowfly::client {
namespace {

class GpuRead {
 public:
  GpuRead(OpenObject& object, std::span<const GpuReadRange> ranges) : object_(object) {
    for (const GpuReadRange& range : ranges) object.check_within(range.offset, range.buffer.size);
    for (const GpuReadRange& range : ranges) {
      if (range.buffer.size > 0) unread_.push_back({range.offset, copier_.add(range.buffer)});
      total_bytes_ += range.buffer.size;
    }
  }

  // At most once. It holds no stage afterwards.
  void run(const std::stop_token& stop, const Progress& progress) {
    throw_if_stopped(stop);
    std::deque<Flight> flights;
    for (uint64_t done = 0; done < total_bytes_;) {
      while (!unread_.empty() && flights.size() < kMaxStagesPerTransfer) {
        StagePool::Held stage = flights.empty() ? StagePool::get().take(stop) : StagePool::get().try_take();
        if (!stage) break;
        start(flights.emplace_back(std::move(stage)), stop);
      }
      Flight& oldest = flights.front();
      oldest.read->finish();
      copier_.to_gpu(*oldest.stage, oldest.pieces, stop);
      done += oldest.bytes;
      flights.pop_front();
      if (progress) progress(done, total_bytes_);
    }
  }

 private:
  struct Unread {
    uint64_t offset;
    GpuMemory memory;
  };

  struct Flight {
    explicit Flight(StagePool::Held held) : stage(std::move(held)) {}

    StagePool::Held stage;
    std::vector<GpuCopier::Piece> pieces;
    size_t bytes = 0;
    std::unique_ptr<Operation> read;  // After the stage, so that it ends first.
  };

  // Packs ranges into the stage. Cuts fall on round offsets of the object, so that no chunk is read twice.
  void start(Flight& flight, const std::stop_token& stop) {
    std::vector<ReadRange> ranges;
    while (!unread_.empty()) {
      auto& [offset, memory] = unread_.front();
      const size_t bytes = std::min<size_t>(memory.size, kStageBytes - offset % kStageBytes);
      if (flight.bytes + bytes > kStageBytes) break;
      ranges.push_back({offset, flight.stage->bytes().subspan(flight.bytes, bytes)});
      flight.pieces.push_back({memory.part(0, bytes), flight.bytes});
      flight.bytes += bytes;
      offset += bytes;
      memory = memory.part(bytes, memory.size - bytes);
      if (memory.size == 0) unread_.pop_front();
    }
    flight.read = object_.read(ranges, stop);
  }

  OpenObject& object_;
  GpuCopier copier_;
  std::deque<Unread> unread_;
  uint64_t total_bytes_ = 0;
};

// It runs on a thread of the pool, or on the waiter's if that comes first. So only a read that is running holds stages,
// and a caller may wait for any number of them in any order.
class BackgroundGpuRead : public Operation {
 public:
  BackgroundGpuRead(std::shared_ptr<OpenObject> object, std::span<const GpuReadRange> ranges,
                    const std::stop_token& stop)
      : object_(std::move(object)), read_(*object_, ranges), pass_on_stop_(stop, [this] { stop_.request_stop(); }) {
    // A task that loses the claim may outlive this.
    const auto task = [this, is_claimed = is_claimed_] {
      if (!is_claimed->exchange(true)) run();
    };
    done_ = object_->context().gpu_reads.submit(task, stop);
  }

  ~BackgroundGpuRead() override {
    stop_.request_stop();
    if (is_claimed_->exchange(true) && done_.valid()) done_.wait();
  }

  void finish() override {
    std::future<void> done = std::move(done_);
    is_claimed_->exchange(true) ? done.get() : run();
  }

 private:
  void run() { read_.run(stop_.get_token(), {}); }

  const std::shared_ptr<OpenObject> object_;
  GpuRead read_;
  std::stop_source stop_;
  const std::stop_callback<std::function<void()>> pass_on_stop_;
  const std::shared_ptr<std::atomic<bool>> is_claimed_ = std::make_shared<std::atomic<bool>>(false);
  std::future<void> done_;
};

}  // namespace

void read_to_gpu(OpenObject& object, std::span<const GpuReadRange> ranges, const std::stop_token& stop,
                 const Progress& progress) {
  GpuRead(object, ranges).run(stop, progress);
}

std::unique_ptr<Operation> start_read_to_gpu(std::shared_ptr<OpenObject> object, std::span<const GpuReadRange> ranges,
                                             const std::stop_token& stop) {
  return std::make_unique<BackgroundGpuRead>(std::move(object), ranges, stop);
}

}  // namespace crowfly::client
