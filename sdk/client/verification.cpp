// Checking an object's parity and copies, which a read of its bytes does not touch.

#include <future>

#include "crowfly/client.h"
#include "sdk/client/context.h"

namespace crowfly {
namespace {

constexpr uint64_t kBytesPerStep = 4 << 20;  // Of each shard, so that the lease is renewed in time.

void verify_segment(client::Context& context, const client::LeasedLayoutPtr& leased, const layout::BlobVersion& blob,
                    const layout::Segment& segment) {
  if (context.config.path == Path::gateway) {
    throw Error(ErrorKind::no_direct_path, "parity and copies can be read only on the direct path");
  }
  const auto alone = std::make_shared<const layout::Layout>(layout::layout_of(blob, segment));
  engine::Verification wanted{.bytes = kBytesPerStep};
  client::add_devices(wanted.devices, {&segment, 1});
  for (; wanted.offset < segment.shard_bytes(0); wanted.offset += kBytesPerStep) {
    const auto promise = std::make_shared<std::promise<std::exception_ptr>>();
    auto outcome = promise->get_future();
    context.devices.engine().verify(alone, wanted,
                                    [promise](const std::exception_ptr& error) { promise->set_value(error); });
    const std::exception_ptr error = outcome.get();
    // First, since blocks that were reused are no sign of damage.
    context.layouts.cover(leased, context.clock->now(), {});
    if (!error) continue;
    context.devices.report_damage({});
    const engine::Error cause = engine::error_in(error);
    throw Error(cause.shows_damage() ? ErrorKind::corrupt : ErrorKind::device, cause.what());
  }
}

}  // namespace

void Client::verify_redundancy(const ObjectRequest& request) const try {
  client::check_names(request.bucket, request.key);
  const client::LeasedLayoutPtr leased = context_->layouts.fetch(request, nullptr, {});
  const client::LeasedLayouts::Pin pin(context_->layouts, leased);
  for (const layout::Piece& piece : leased->reply.layout.pieces) {
    for (const layout::Segment& segment : layout::touching(piece.segments, piece.blob_offset, piece.length)) {
      if (segment.parity > 0) verify_segment(*context_, leased, piece.blob, segment);
    }
  }
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

}  // namespace crowfly
