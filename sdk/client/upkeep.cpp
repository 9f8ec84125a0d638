#include "protocol/admin/upkeep.h"

#include <array>

#include "crowfly/client.h"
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

}  // namespace

void Client::set_redundancy(const std::string& bucket, const std::string& setting) const {
  client::post(gateway_of(*this, *context_), "redundancy", protocol::RedundancyRequest{bucket, setting},
               "s3://" + bucket, {});
}

uint32_t Client::add_device(const AddDeviceRequest& request) const try {
  client::Service& service = gateway_of(*this, *context_);
  const protocol::AddDeviceRequest message{request.paths, layout::DeviceId{request.replaces}, request.overwrite};
  const std::string reply =
      client::post(service, "add-device", message, service.endpoint().url(), {{}, 1}, client::Effect::change);
  return number(client::decode_reply<protocol::AddDeviceReply>(reply).device);
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

void Client::change_device(uint32_t device, DeviceAction action) const {
  constexpr std::array kActions{"drain", "undrain", "forget", "fill"};
  const protocol::DeviceRequest request{layout::DeviceId{device}, kActions.at(static_cast<size_t>(action))};
  client::post(gateway_of(*this, *context_), "device", request, "device " + std::to_string(device), {},
               client::Effect::change);
}

void Client::begin_scrub() const {
  client::Service& service = gateway_of(*this, *context_);
  client::post(service, "scrub", protocol::EmptyRequest(), service.endpoint().url(), {});
}

void Client::take_snapshot() const {
  client::Service& service = gateway_of(*this, *context_);
  client::post(service, "snapshot", protocol::EmptyRequest(), service.endpoint().url(), waiting_for_a_copy());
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

void Client::resume_writes() const {
  client::Service& service = gateway_of(*this, *context_);
  client::post(service, "resume", protocol::ResumeRequest{true}, service.endpoint().url(), {});
}

MovedCatalog Client::move_catalog(const std::string& url) const try {
  client::Service& service = gateway_of(*this, *context_);
  const auto moved = client::decode_reply<protocol::MoveCatalogReply>(
      client::post(service, "move-catalog", protocol::MoveCatalogRequest{url}, service.endpoint().url(),
                   waiting_for_a_copy(), client::Effect::change));
  return {moved.database, moved.rows, moved.objects};
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

std::string Client::administer(std::string_view route, const std::string& json, bool is_a_change) const {
  client::Service& service = gateway_of(*this, *context_);
  return client::post_json(service, route, json, service.endpoint().url(), {{}, is_a_change ? 1U : 0U},
                           is_a_change ? client::Effect::change : client::Effect::none, {})
      .body;
}

LostObjects Client::lost_objects() const try {
  const auto lost =
      client::decode_reply<protocol::LostObjects>(client::get_route(gateway_of(*this, *context_), "lost", {}));
  LostObjects report{.truncated = lost.truncated};
  for (const auto& [bucket, key, version_id, upload_id] : lost.objects) {
    report.objects.push_back({bucket, key, version_id, upload_id});
  }
  return report;
} catch (const client::FallbackNeeded& fallback) {
  throw fallback.as_error();
}

}  // namespace crowfly
