// The calls that are for operators.

#include "crowfly/client.h"
#include "protocol/admin/check.h"
#include "protocol/admin/quarantine.h"
#include "sdk/client/context.h"
#include "sdk/client/direct/protocol.h"

namespace crowfly {
namespace {

template <class Reply, class Request>
Reply ask(const Client& s3, client::Service& service, std::string_view route, const Request& request,
          client::Effect effect, const client::RetryOptions& retry = {}) try {
  const std::string url = service.endpoint().url();
  if (!s3.is_crowfly()) throw Error(ErrorKind::protocol, url + " does not answer as a Crowfly gateway");
  return client::decode_reply<Reply>(client::post(service, route, request, url, retry, effect));
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

}  // namespace

std::vector<Quarantined> Client::list_quarantine() const {
  std::vector<Quarantined> all;
  for (protocol::QuarantineRequest request;;) {
    const auto page =
        ask<protocol::QuarantineReply>(*this, context_->service, "quarantine", request, client::Effect::none);
    for (const protocol::Quarantined& entry : page.entries) {
      const std::chrono::system_clock::time_point since{std::chrono::milliseconds(entry.since_ms)};
      all.push_back(
          {entry.reservation.hex(), number(entry.device), entry.bytes, since, entry.writer, entry.bucket, entry.key});
      for (const auto& [controller, state, reason] : entry.controllers) {
        all.back().controllers.push_back({controller.path, controller.host_nqn, controller.id, state, reason});
      }
      request = {entry.reservation, entry.device};
    }
    if (!page.truncated || page.entries.empty()) return all;
  }
}

uint64_t Client::release_quarantine(const ReleaseQuarantineRequest& request) const {
  protocol::ReleaseQuarantineRequest message{.device = layout::DeviceId{request.device},
                                             .writer_is_gone = request.writer_is_gone,
                                             .though_connected = request.though_connected};
  try {
    message.reservation = layout::BlobId::parse(request.reservation);
  } catch (const layout::FormatError&) {
    throw Error(ErrorKind::invalid_argument,
                request.reservation + " is not a reservation's id, which is 32 hex digits");
  }
  return ask<protocol::ReleaseQuarantineReply>(*this, context_->service, "release-quarantine", message,
                                               client::Effect::change)
      .bytes;
}

CatalogCheck Client::check_catalog(const std::function<void(const std::string& problem)>& report) const {
  CatalogCheck totals;
  for (protocol::CheckRequest request;;) {
    // The first page comes only once the gateway has read the whole catalog.
    const client::RetryOptions retry{.stall_timeout = std::chrono::hours(6), .is_slow = true};
    const auto page =
        ask<protocol::CheckReply>(*this, context_->service, "check", request, client::Effect::none,
                                  request.cursor == protocol::CheckCursor() ? retry : client::RetryOptions());
    totals.extents += page.extents;
    totals.blobs += page.blobs;
    for (const std::string& problem : page.problems) report(problem);
    if (!page.truncated) return totals;
    request.cursor = page.cursor;
  }
}

}  // namespace crowfly
