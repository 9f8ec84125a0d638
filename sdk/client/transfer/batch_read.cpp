#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "sdk/client/direct/batch_layouts.h"
#include "sdk/client/transfer/open_batch.h"

namespace crowfly::client {
namespace {

// Nothing holds an object while it is read with the others, so that must end long before a lease does.
constexpr uint64_t kMaxObjectBytes = 1 << 20;
constexpr uint64_t kMaxJobBytes = 64 << 20;

// The small objects that the batch's lease covers are one job for the engine. Whatever is unusual about an object,
// before that job or after it, is left to a Reader of its own.
class BatchRead : public Operation {
 public:
  BatchRead(std::shared_ptr<OpenBatch> batch, std::stop_token stop)
      : batch_(std::move(batch)), context_(batch_->context()), retry_{std::move(stop)} {}

  ~BatchRead() override {
    if (outcome_.valid()) outcome_.wait();
  }

  void start(std::span<const ObjectRead> reads) {
    const bool is_direct = context_.fallbacks.try_direct(Direction::read);
    const layout::Instant now = context_.clock->now();
    const auto layouts = std::make_shared<std::vector<layout::Layout>>();
    layouts->reserve(reads.size());  // The job points into it.
    std::vector<engine::Read> job;
    DeviceSet devices;
    std::vector<ObjectRead> others;
    uint64_t room = kMaxJobBytes;
    for (const ObjectRead& read : reads) {
      const protocol::BatchEntry entry = checked_entry(read);
      const bool fits = !entry.pieces.empty() && entry.size <= std::min(room, kMaxObjectBytes) && is_direct;
      const auto lease = fits ? lease_at(read.index, now) : std::nullopt;
      auto layout = lease ? usable_layout(entry) : std::nullopt;
      if (!lease || !layout) {
        others.push_back(read);
        continue;
      }
      room -= entry.size;
      for (const layout::Piece& piece : layout->pieces) add_devices(devices, piece.segments);
      job.push_back({&layouts->emplace_back(std::move(*layout)), 0, read.buffer});
      together_.emplace_back(read, *lease);
    }
    if (!job.empty()) start_together(job, layouts, devices);
    for (const ObjectRead& read : others) start_alone(read);
  }

  void finish() override {
    if (outcome_.valid()) settle(outcome_.get());
    for (const auto& read : alone_) read->finish();
  }

 private:
  struct Outcome {
    bool succeeded = false;
    layout::Instant completed_at{};
  };

  protocol::BatchEntry checked_entry(const ObjectRead& read) const {
    const protocol::BatchEntry entry = batch_->entry_at(read.index);
    if (entry.etag.empty() || entry.size == read.buffer.size()) return entry;
    throw Error(ErrorKind::invalid_argument, fmt::format("{}: it has {} bytes, but its buffer has {}",
                                                         object_url(batch_->contents().bucket, std::string(entry.key)),
                                                         entry.size, read.buffer.size()));
  }

  static std::optional<layout::Layout> usable_layout(const protocol::BatchEntry& entry) try {
    return protocol::unpack_layout(entry);
  } catch (const layout::FormatError&) {
    return std::nullopt;
  }

  bool is_its_cluster() { return context_.devices.list(retry_)->cluster.id == batch_->contents().scope.cluster; }

  std::optional<layout::Lease> lease_at(size_t index, layout::Instant time) try {
    if (!is_its_cluster()) return std::nullopt;
    return lease_in_batch(context_, batch_->contents(), batch_->lease(), index, time, retry_);
  } catch (const FallbackNeeded&) {
    return std::nullopt;
  }

  void start_together(std::span<engine::Read> job, std::shared_ptr<const void> owner, const DeviceSet& devices) {
    const auto promise = std::make_shared<std::promise<Outcome>>();
    try {
      context_.devices.observe(context_.devices.list(retry_)->cluster, devices, retry_);
      engine::ChunkCache* const cache = context_.devices.cache(retry_);
      for (engine::Read& read : job) read.cache = cache;
      context_.devices.engine().read(
          job, std::move(owner),
          [promise, &clock = *context_.clock](const std::exception_ptr& error) {
            promise->set_value({!error, clock.now()});
          },
          retry_.stop);
    } catch (const FallbackNeeded&) {
      promise->set_value({});
    }
    outcome_ = promise->get_future();
  }

  void settle(const Outcome& outcome) {
    const bool has_bytes = outcome.succeeded && is_its_cluster();
    for (const auto& [read, lease] : together_) {
      if (has_bytes && (lease.holds(outcome.completed_at) || lease_at(read.index, outcome.completed_at))) {
        context_.diagnostics.direct_read_bytes += read.buffer.size();
      } else {
        start_alone(read);
      }
    }
    if (outcome.succeeded) context_.devices.report_damage(retry_.stop);
  }

  void start_alone(const ObjectRead& read) {
    const ReadRange whole{0, read.buffer};
    alone_.push_back(batch_->open(read.index, retry_.stop)->read({&whole, 1}, retry_.stop));
  }

  const std::shared_ptr<OpenBatch> batch_;
  Context& context_;
  const RetryOptions retry_;
  std::vector<std::pair<ObjectRead, layout::Lease>> together_;  // With the lease that each began under.
  std::future<Outcome> outcome_;
  std::vector<std::unique_ptr<Operation>> alone_;
};

}  // namespace

std::unique_ptr<Operation> read_objects(std::shared_ptr<OpenBatch> batch, std::span<const ObjectRead> reads,
                                        std::stop_token stop) {
  throw_if_stopped(stop);
  auto operation = std::make_unique<BatchRead>(std::move(batch), std::move(stop));
  operation->start(reads);
  return operation;
}

}  // namespace crowfly::client
