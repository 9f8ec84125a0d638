#include "sdk/client/transfer/batch_read.h"

#include <fmt/core.h>

#include <future>

#include "sdk/client/direct/batch_layouts.h"

namespace crowfly::client {
namespace {

// The objects that the batch's lease covers are one job for the engine. Whatever is unusual about an object, before
// that job or after it, is left to a Reader of its own.
class BatchRead : public Operation {
 public:
  BatchRead(std::shared_ptr<OpenBatch> batch, std::stop_token stop)
      : batch_(std::move(batch)), context_(batch_->context()), effort_{std::move(stop)} {}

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
    for (const ObjectRead& read : reads) {
      const layout::BatchEntry entry = checked_entry(read);
      auto layout = is_direct ? usable_layout(entry, read.index, now) : std::nullopt;
      if (!layout) {
        start_alone(read);
        continue;
      }
      for (const layout::Piece& piece : layout->pieces) add_devices(devices, piece.segments);
      job.push_back({&layouts->emplace_back(std::move(*layout)), 0, read.buffer});
      together_.push_back(read);
    }
    if (!job.empty()) start_together(job, layouts, devices);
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

  layout::BatchEntry checked_entry(const ObjectRead& read) const {
    const layout::BatchEntry entry = batch_->entry_at(read.index);
    if (entry.etag.empty() || entry.size == read.buffer.size()) return entry;
    throw Error(ErrorKind::invalid_argument, fmt::format("{}: it has {} bytes, but its buffer has {}",
                                                         object_url(batch_->contents().bucket, std::string(entry.key)),
                                                         entry.size, read.buffer.size()));
  }

  std::optional<layout::Layout> usable_layout(const layout::BatchEntry& entry, size_t index, layout::Instant now) try {
    if (entry.pieces.empty() || !is_covered(index, now)) return std::nullopt;
    return layout::unpack_layout(entry);
  } catch (const layout::FormatError&) {
    return std::nullopt;
  }

  bool is_covered(size_t index, layout::Instant time) try {
    return context_.devices.list(effort_)->cluster.id == batch_->contents().scope.cluster &&
           batch_covers(context_, batch_->contents(), batch_->lease(), index, time, effort_);
  } catch (const Detour&) {
    return false;
  }

  void start_together(std::span<const engine::Read> job, std::shared_ptr<const void> owner, const DeviceSet& devices) {
    const auto promise = std::make_shared<std::promise<Outcome>>();
    try {
      context_.devices.observe(context_.devices.list(effort_)->cluster, devices, effort_);
      context_.devices.engine().read(
          job, std::move(owner),
          [promise, &clock = *context_.clock](const std::exception_ptr& error) {
            promise->set_value({!error, clock.now()});
          },
          effort_.stop);
    } catch (const Detour&) {
      promise->set_value({});
    }
    outcome_ = promise->get_future();
  }

  void settle(const Outcome& outcome) {
    for (const ObjectRead& read : together_) {
      if (outcome.succeeded && is_covered(read.index, outcome.completed_at)) {
        context_.journal.direct_read_bytes += read.buffer.size();
      } else {
        start_alone(read);
      }
    }
    if (outcome.succeeded) context_.devices.report_damage(effort_.stop);
  }

  void start_alone(const ObjectRead& read) {
    const ReadRange whole{0, read.buffer};
    alone_.push_back(batch_->open(read.index, effort_.stop)->read({&whole, 1}, effort_.stop));
  }

  const std::shared_ptr<OpenBatch> batch_;
  Context& context_;
  const Effort effort_;
  std::vector<ObjectRead> together_;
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
