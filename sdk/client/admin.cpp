// The calls that are for operators.

#include <array>

#include "crowfly/client.h"
#include "protocol/admin/check.h"
#include "protocol/admin/quarantine.h"
#include "protocol/admin/upkeep.h"
#include "sdk/client/context.h"
#include "sdk/client/direct/protocol.h"
#include "sdk/client/transfer/files.h"

namespace crowfly {
namespace {

// The gateway says nothing until it has copied the catalog.
client::RetryOptions waiting_for_a_copy(const std::stop_token& stop = {}) {
  return {.stop = stop, .attempts = 1, .stall_timeout = std::chrono::hours(6), .is_slow = true};
}

// Another server would take a route for a key.
client::Service& gateway_of(const Client& s3, client::Context& context) {
  // The probe first, since a key without direct access would be denied the other question, and that be audited.
  client::Call probe{.method = "GET", .path = "/_crowfly/health", .subject = context.service.endpoint().url()};
  if (context.service.ask(probe).header("server") == "Crowfly" || s3.is_crowfly()) return context.service;
  throw Error(ErrorKind::protocol, context.service.endpoint().url() + " does not answer as a Crowfly gateway");
}

template <class Reply = void, class Request>
Reply ask(client::Service& gateway, std::string_view route, const Request& request,
          const client::RetryOptions& retry = {}, client::Effect effect = client::Effect::none) {
  const client::HttpReply reply = client::post(gateway, route, request, gateway.endpoint().url(), retry, effect);
  if constexpr (!std::is_void_v<Reply>) return client::decode_reply<Reply>(reply.body);
}

}  // namespace

ClusterStatus Client::status() const try {
  std::string json = client::get_route(context_->service, "status", {});
  auto status = client::decode_reply<ClusterStatus>(json);
  status.json = std::move(json);
  return status;
} catch (const client::FallbackNeeded& fallback) {
  if (fallback.reason() != client::FallbackNeeded::Reason::no_permission)
    throw Error(ErrorKind::protocol, fallback.what());
  throw Error(ErrorKind::service, fallback.what(), "AccessDenied", 403);
}

std::vector<Quarantined> Client::list_quarantine() const {
  client::Service& gateway = gateway_of(*this, *context_);
  std::vector<Quarantined> all;
  for (protocol::QuarantineRequest request;;) {
    const auto page = ask<protocol::QuarantineReply>(gateway, "quarantine", request);
    all.insert(all.end(), page.entries.begin(), page.entries.end());
    if (!page.truncated || page.entries.empty()) return all;
    request = {layout::BlobId::parse(all.back().reservation), layout::DeviceId{all.back().device}};
  }
}

uint64_t Client::release_quarantine(const ReleaseQuarantineRequest& request) const {
  try {
    layout::BlobId::parse(request.reservation);
  } catch (const layout::FormatError&) {
    throw Error(ErrorKind::invalid_argument,
                request.reservation + " is not a reservation's id, which is 32 hex digits");
  }
  client::Service& gateway = gateway_of(*this, *context_);
  return ask<protocol::ReleaseQuarantineReply>(gateway, "release-quarantine", request, {}, client::Effect::change)
      .bytes;
}

CatalogCheck Client::check_catalog(const std::function<void(const std::string& problem)>& report) const {
  client::Service& gateway = gateway_of(*this, *context_);
  CatalogCheck totals;
  // The first page comes only once the gateway has read the whole catalog.
  client::RetryOptions retry{.stall_timeout = std::chrono::hours(6), .is_slow = true};
  for (protocol::CheckRequest request;; retry = {}) {
    const auto page = ask<protocol::CheckReply>(gateway, "check", request, retry);
    totals.extents += page.extents;
    totals.blobs += page.blobs;
    for (const std::string& problem : page.problems) report(problem);
    if (!page.truncated) return totals;
    request.cursor = page.cursor;
  }
}

void Client::set_redundancy(const std::string& bucket, const std::string& setting) const {
  client::post(gateway_of(*this, *context_), "redundancy", protocol::RedundancyRequest{bucket, setting},
               "s3://" + bucket, {});
}

uint32_t Client::add_device(const AddDeviceRequest& request) const {
  client::Service& gateway = gateway_of(*this, *context_);
  return number(
      ask<protocol::AddDeviceReply>(gateway, "add-device", request, {.attempts = 1}, client::Effect::change).device);
}

void Client::change_device(uint32_t device, DeviceAction action) const {
  constexpr std::array kActions{"drain", "undrain", "forget", "fill"};
  const protocol::DeviceRequest request{layout::DeviceId{device}, kActions.at(static_cast<size_t>(action))};
  client::post(gateway_of(*this, *context_), "device", request, "device " + std::to_string(device), {},
               client::Effect::change);
}

void Client::begin_scrub() const { ask(gateway_of(*this, *context_), "scrub", protocol::EmptyRequest()); }

LostObjects Client::lost_objects() const try {
  return client::decode_reply<LostObjects>(client::get_route(gateway_of(*this, *context_), "lost", {}));
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

void Client::take_snapshot() const {
  ask(gateway_of(*this, *context_), "snapshot", protocol::EmptyRequest(), waiting_for_a_copy());
}

uint64_t Client::back_up_catalog(const std::filesystem::path& file, const std::stop_token& stop) const {
  client::Service& service = gateway_of(*this, *context_);
  uint64_t bytes = 0;
  client::fill_file(file, stop, /*must_sync=*/true, [&](const Sink& sink) {
    client::Call call{.method = "GET",
                      .path = std::string(protocol::kRoutePrefix).append("backup"),
                      .subject = service.endpoint().url()};
    call.retry = waiting_for_a_copy(stop);  // Another attempt would give other bytes.
    call.handler.choose = [](const client::HttpReply&) { return client::BodyUse::stream; };
    call.handler.sink = [&](std::span<const std::byte> some) {
      sink(some);
      bytes += some.size();
    };
    service.call(std::move(call));
  });
  return bytes;
}

void Client::resume_writes() const { ask(gateway_of(*this, *context_), "resume", protocol::ResumeRequest{true}); }

MovedCatalog Client::move_catalog(const std::string& url) const {
  return ask<MovedCatalog>(gateway_of(*this, *context_), "move-catalog", protocol::MoveCatalogRequest{url},
                           waiting_for_a_copy(), client::Effect::change);
}

std::string Client::administer(std::string_view route, const std::string& json, bool is_a_change) const {
  client::Service& service = gateway_of(*this, *context_);
  return client::post_json(service, route, json, service.endpoint().url(), {{}, is_a_change ? 1U : 0U},
                           is_a_change ? client::Effect::change : client::Effect::none, {})
      .body;
}

}  // namespace crowfly
