#include "sdk/client/direct/reservations.h"

#include <fmt/core.h>

#include "sdk/client/direct/protocol.h"

namespace crowfly::client {
namespace {

protocol::Grant ask_for_grant(Service& service, std::string_view route, const auto& request, const std::string& subject,
                              const RetryOptions& retry, Need need) {
  Headers headers;
  if (need == Need::optional) headers["prefer"] = "wait=0";  // A pool that has no room now then refuses at once.
  return decode_reply<protocol::Grant>(
      post(service, route, request, subject, retry, Effect::none, std::move(headers)).body);
}

}  // namespace

Reservation::Reservation(Service& service, const Clock& clock, std::string subject, const layout::BlobId& blob,
                         const layout::Lease& lease)
    : service_(service), clock_(clock), subject_(std::move(subject)), blob_(blob), lease_(lease) {}

layout::Lease Reservation::lease() const {
  const std::lock_guard lock(mutex_);
  return lease_;
}

protocol::Grant Reservation::extend(protocol::ExtendRequest request, const RetryOptions& retry, Need need) try {
  request.blob = blob_;
  const layout::Instant asked_at = clock_.now();
  auto grant = ask_for_grant(service_, "extend", request, subject_, retry, need);
  const std::lock_guard lock(mutex_);
  if (asked_at > lease_.asked_at) lease_ = {asked_at, grant.lease};
  return grant;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::expired) lapse("the gateway has ended it");
  throw;
}

protocol::Grant Reservation::grow(uint64_t offset, uint64_t bytes, const RetryOptions& retry, Need need) {
  return extend({.bytes = bytes, .offset = offset}, retry, need);
}

void Reservation::record(const std::vector<std::shared_ptr<engine::Channel>>& channels, const RetryOptions& retry) {
  protocol::ExtendRequest request;
  for (const auto& channel : channels) request.controllers.push_back(channel->controller());
  extend(std::move(request), retry);
  const std::lock_guard lock(mutex_);
  for (const auto& channel : channels) channels_[channel->controller().device] = channel;
}

std::shared_ptr<engine::Channel> Reservation::channel(layout::DeviceId device) const {
  const std::lock_guard lock(mutex_);
  const auto found = channels_.find(device);
  return found == channels_.end() ? nullptr : found->second;
}

// A renewal that succeeds late is as good as one on time: the gateway grants none once it has ended the reservation.
void Reservation::renew(const RetryOptions& retry) {
  std::string cause = "the gateway took too long to renew it";
  const layout::Instant began = clock_.now();
  RetryOptions renewing = retry;
  renewing.lease = lease().duration;
  try {
    extend({}, renewing);
  } catch (const std::exception& error) {
    if (retry.stop.stop_requested()) return;
    cause = error.what();
  }
  // A gateway that is not running ends no reservation. Writes wait meanwhile.
  if (!lease().holds(clock_.now()) && !service_.was_restarting_since(began)) lapse(cause);
}

void Reservation::lapse(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (lapsed_) return;
  lapsed_.emplace(ErrorKind::expired,
                  fmt::format("{}: the reservation's lease ran out, so nothing was stored: {}", subject_, cause),
                  "ReservationEnded");
  for (const auto& [device, channel] : channels_) channel->close();
}

void Reservation::require_lease(const RetryOptions& retry) {
  std::unique_lock lock(mutex_);
  while (!lapsed_ && !lease_.holds(clock_.now())) {
    lock.unlock();
    renew(retry);
    throw_if_stopped(retry.stop);
    lock.lock();
  }
  if (lapsed_) throw Error(*lapsed_);
}

void Reservation::renew_due(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (lapsed_ || !lease_.due_for_renewal(clock_.now())) return;
  const RetryOptions retry{stop, 1, lease_.duration / 2};
  lock.unlock();
  renew(retry);
}

void Reservation::end_writes(const std::vector<layout::DeviceId>& in_doubt) {
  const std::lock_guard lock(mutex_);
  for (const layout::DeviceId device : in_doubt) {
    if (const auto found = channels_.find(device); found != channels_.end()) found->second->close();
  }
  channels_.clear();
}

void Reservation::release(const std::vector<layout::DeviceId>& in_doubt, const std::stop_token& stop) noexcept {
  try {
    end_writes(in_doubt);
    clean_up(stop, [&](const RetryOptions& retry) {
      post(service_, "release", protocol::ReleaseRequest{blob_, in_doubt}, subject_, retry);
    });
  } catch (const std::exception& error) {
    service_.diagnostics().log(
        LogLevel::warning,
        std::string("could not release a reservation, whose space the gateway will quarantine: ") + error.what());
  }
}

Reservations::Reservations(Service& service, const Clock& clock, bool background)
    : service_(service),
      clock_(clock),
      renewer_(background ? LeaseRenewer::Renew([this](const std::stop_token& stop) { return renew_due(stop); })
                          : nullptr) {}

Reserved Reservations::ask(std::string_view route, const auto& request, const std::string& subject,
                           const RetryOptions& retry, Need need) try {
  const layout::Instant asked_at = clock_.now();
  // Safe to retry: a reservation whose grant was lost has no controller, so its space is free again after a lease.
  auto grant = ask_for_grant(service_, route, request, subject, retry, need);
  auto reservation =
      std::make_shared<Reservation>(service_, clock_, subject, grant.blob, layout::Lease{asked_at, grant.lease});
  const std::lock_guard lock(mutex_);
  live_.push_back(reservation);
  renewer_.wake(grant.lease);
  return {std::move(reservation), std::move(grant)};
} catch (const Error& error) {
  if (!lacks_direct_access(error)) throw;
  const bool is_of_this_write =
      error.reply() != nullptr && error.reply()->headers.contains(std::string(protocol::kDeclinedHeader));
  throw FallbackNeeded(is_of_this_write ? FallbackNeeded::Reason::declined : FallbackNeeded::Reason::no_permission,
                       error.what());
}

Reserved Reservations::reserve(const protocol::ReserveRequest& request, const RetryOptions& retry, Need need) {
  return ask("reserve", request, object_url(request.bucket, request.key), retry, need);
}

Reserved Reservations::reserve(const protocol::ReserveBatchRequest& request, const RetryOptions& retry) {
  return ask("reserve-batch", request, object_url(request.bucket, ""), retry, Need::optional);
}

bool Reservations::renew_due(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  live_.remove_if([](const std::weak_ptr<Reservation>& entry) { return entry.expired(); });
  const auto live = live_;
  lock.unlock();
  for (const auto& entry : live) {
    if (const auto reservation = entry.lock()) reservation->renew_due(stop);
  }
  return !live.empty();
}

}  // namespace crowfly::client
