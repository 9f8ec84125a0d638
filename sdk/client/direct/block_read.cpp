#include "sdk/client/direct/block_read.h"

#include <utility>

namespace crowfly::client {

BlockRead::BlockRead(Context& context, LeasedLayoutPtr leased, uint64_t offset, std::span<std::byte> buffer,
                     std::stop_token stop)
    : context_(context), leased_(std::move(leased)), offset_(offset), buffer_(buffer), stop_(std::move(stop)) {
  start();
}

BlockRead::~BlockRead() {
  if (outcome_.valid()) outcome_.wait();
}

void BlockRead::start() {
  leased_ = context_.layouts.latest(std::move(leased_));
  devices_ = context_.devices.list({stop_});
  const engine::Read read{.layout = &leased_->reply.layout,
                          .offset = offset_,
                          .destination = buffer_,
                          .cache = context_.devices.cache({stop_})};
  const auto promise = std::make_shared<std::promise<Outcome>>();
  outcome_ = promise->get_future();
  context_.devices.engine().read(
      {&read, 1}, leased_,
      [promise, &clock = *context_.clock](const std::exception_ptr& error) {
        promise->set_value({error, clock.now()});
      },
      stop_);
}

void BlockRead::settle(std::optional<uint64_t> counted_bytes) {
  const RetryOptions retry{stop_};
  for (bool first_try = true;; start()) {
    const Outcome outcome = outcome_.get();
    if (outcome.error) throw_if_stopped(stop_);
    // Before any error is looked at: a checksum that fails after the blocks were reused is no sign of damage.
    if (context_.layouts.cover_or_follow(leased_, outcome.completed_at, retry) != leased_) continue;
    context_.devices.report_damage(stop_);
    if (context_.devices.list(retry)->cluster.id != leased_->reply.cluster.id) {
      context_.layouts.forget(leased_->bucket, leased_->key);
      throw Error(ErrorKind::expired,
                  object_url(leased_->bucket, leased_->key) + ": the endpoint now serves another cluster",
                  "LayoutExpired");
    }
    if (!outcome.error) {
      context_.diagnostics.direct_read_bytes += counted_bytes.value_or(buffer_.size());
      return;
    }
    if (context_.layouts.follow(leased_, retry)) continue;
    try {
      std::rethrow_exception(outcome.error);
    } catch (const engine::Error& error) {
      const std::string message = object_url(leased_->bucket, leased_->key) + ": " + error.what();
      switch (error.fault()) {
        case engine::Fault::corrupt:
          throw Error(ErrorKind::corrupt, message);
        case engine::Fault::out_of_bounds:
          throw Error(ErrorKind::protocol, message);
        case engine::Fault::unreachable:
        case engine::Fault::wrong_device:
        case engine::Fault::unknown_device:
          // A gateway that has restarted serves its embedded device on another port.
          if (std::exchange(first_try, false) && context_.devices.changed_since(devices_, retry)) break;
          throw FallbackNeeded(FallbackNeeded::Reason::no_fabric, error.what());
        default:
          throw Error(ErrorKind::device, message);
      }
    }
  }
}

}  // namespace crowfly::client
