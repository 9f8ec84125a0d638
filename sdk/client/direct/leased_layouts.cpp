#include "sdk/client/direct/leased_layouts.h"

#include <fmt/core.h>

#include <algorithm>

#include "sdk/client/direct/protocol.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

using Form = protocol::LayoutReply::Form;

FeedScope scope_of(const protocol::LayoutReply& reply) { return {reply.cluster.id, reply.bucket_id}; }

void apply_to(const Renewal& renewal, LeasedLayout& leased) {
  if (leased.superseded || scope_of(leased.reply) != renewal.scope) return;
  if (renewal.drops(leased.feed) || renewal.changed(leased.reply.row)) {
    leased.superseded = true;
  } else if (renewal.renews(leased.feed)) {
    grant(leased, renewal.lease(), renewal.reply.feed);
  }
}

HttpReply ask_for_layout(Service& service, const ObjectRequest& request, const LeasedLayoutPtr& known,
                         const RetryOptions& retry) {
  Call call = Call::on_object("GET", request.bucket, request.key, request.version_id);
  add_headers(call.headers, request.conditions);
  call.headers["x-amz-checksum-mode"] = "ENABLED";
  add_customer_key(call.headers, request.customer_key);
  call.headers.emplace(protocol::kLayoutHeader, protocol::kProtocolVersion);
  if (known) call.headers.emplace(protocol::kHaveHeader, known->reply.stamp);
  call.retry = retry;
  call.handler.choose = [](const HttpReply& head) {
    return head.header(protocol::kLayoutHeader).empty() ? BodyUse::skip : BodyUse::keep;
  };
  HttpReply reply = service.call(std::move(call));
  if (reply.header(protocol::kLayoutHeader).empty()) {
    const std::string_view reason = reply.header(protocol::kDeclinedHeader);
    if (reason.empty())
      throw FallbackNeeded(FallbackNeeded::Reason::not_crowfly, service.endpoint().url() + " gives no layouts");
    throw FallbackNeeded(FallbackNeeded::Reason::declined,
                         fmt::format("{}: {}", object_url(request.bucket, request.key), reason));
  }
  check_version(object_url(request.bucket, request.key), request.version_id, reply.header(kVersionHeader));
  return reply;
}

// A row keeps its stamp while its tags, its lock or its expiry change.
bool describes_alike(const Headers& a, const Headers& b) {
  const auto is_within = [](const Headers& some, const Headers& all) {
    return std::ranges::all_of(some, [&all](const auto& header) {
      const std::string& name = header.first;
      if (!name.starts_with("x-amz-") || name == "x-amz-request-id" || name == "x-amz-id-2") return true;
      const auto found = all.find(name);
      return found != all.end() && found->second == header.second;
    });
  };
  return is_within(a, b) && is_within(b, a);
}

LeasedLayoutPtr make_leased(const ObjectRequest& request, HttpReply reply, protocol::LayoutReply message) {
  if (message.form != Form::layout || !message.layout.covers(0, message.layout.size)) {
    throw Error(ErrorKind::protocol, object_url(request.bucket, request.key) + ": the layout leaves out some bytes");
  }
  // These describe the layout's reply, not the object.
  reply.headers.erase(std::string(protocol::kLayoutHeader));
  reply.headers.erase("x-crowfly-range");
  reply.headers.erase("cache-control");
  if (const auto own = reply.headers.extract("x-crowfly-cache-control")) reply.headers["cache-control"] = own.mapped();
  reply.headers["content-length"] = std::to_string(message.layout.size);
  auto leased = std::make_shared<LeasedLayout>();
  leased->bucket = request.bucket;
  leased->key = request.key;
  leased->version_id = request.version_id;
  leased->customer_key = request.customer_key;
  leased->info = object_info(reply, message.layout.size);
  for (const layout::Piece& piece : message.layout.pieces) add_devices(leased->devices, piece.segments);
  leased->feed = message.feed;
  leased->reply = std::move(message);
  return leased;
}

}  // namespace

LeasedLayouts::Pin::Pin(LeasedLayouts& owner, const LeasedLayoutPtr& leased) : owner_(owner) {
  const std::lock_guard lock(owner_.mutex_);
  owner_.renewer_.wake(leased->lease.duration);
  entry_ = owner_.pinned_.insert(owner_.pinned_.end(), leased);
}

LeasedLayouts::Pin::~Pin() {
  const std::lock_guard lock(owner_.mutex_);
  owner_.pinned_.erase(entry_);
}

LeasedLayouts::LeasedLayouts(const Config& config, Service& service, Devices& devices, const Clock& clock,
                             bool background)
    : consistency_(config.consistency),
      service_(service),
      devices_(devices),
      clock_(clock),
      cache_(config.layout_cache_bytes),
      renewer_(background ? LeaseRenewer::Renew([this](const std::stop_token& stop) { return renew_due(stop); })
                          : nullptr) {}

LeasedLayouts::Standing LeasedLayouts::standing(const LeasedLayout& leased) const {
  const std::lock_guard lock(mutex_);
  return {leased.lease, leased.feed, leased.superseded};
}

LeasedLayoutPtr LeasedLayouts::cached(const std::string& bucket, const std::string& key,
                                      const std::string& version_id) {
  const std::lock_guard lock(mutex_);
  return cache_.find(bucket, key, version_id);
}

void LeasedLayouts::forget(const std::string& bucket, const std::string& key) {
  const std::lock_guard lock(mutex_);
  cache_.remove(bucket, key);
}

LeasedLayoutPtr LeasedLayouts::resolve(const ObjectRequest& request, const LeasedLayoutPtr& known,
                                       const RetryOptions& retry) {
  const bool conditional = !request.conditions.if_match.empty() || !request.conditions.if_none_match.empty();
  if (known && consistency_ == Consistency::cached && !conditional && known->customer_key == request.customer_key) {
    if (!standing(*known).lease.holds(clock_.now())) renew(*known, retry);
    if (const Standing now = standing(*known); !now.superseded && now.lease.holds(clock_.now())) {
      ++service_.diagnostics().layouts_reused;
      return known;
    }
  }
  return fetch(request, known, retry);
}

LeasedLayoutPtr LeasedLayouts::fetch(const ObjectRequest& request, const LeasedLayoutPtr& known,
                                     const RetryOptions& retry) {
  // First, so that a server with no layouts for this client is not asked for a body that nobody would read.
  devices_.list(retry);
  const layout::Instant asked_at = clock_.now();
  HttpReply reply;
  try {
    reply = ask_for_layout(service_, request, known, retry);
  } catch (const Error& error) {
    if (error.http_status() == 404 || error.http_status() == 412) forget(request.bucket, request.key);
    throw;
  }
  auto message = decode_reply<protocol::LayoutReply>(reply.header(protocol::kLayoutHeader));
  if (message.form == Form::in_body) message = decode_reply<protocol::LayoutReply>(reply.body);
  const layout::Lease lease{asked_at, message.lease};
  devices_.set_priority(message.priority);

  if (known && message.form == Form::unchanged) {
    if (scope_of(message) != scope_of(known->reply)) return fetch(request, nullptr, retry);
    if (describes_alike(reply.headers, known->info.headers)) {
      devices_.observe(message.cluster, known->devices, retry);
      ++service_.diagnostics().layouts_reused;
      const std::lock_guard lock(mutex_);
      grant(*known, lease, message.feed);
      return known;
    }
    message.form = Form::layout;
    message.layout = known->reply.layout;
  }
  LeasedLayoutPtr leased = make_leased(request, std::move(reply), std::move(message));
  leased->lease = lease;
  devices_.observe(leased->reply.cluster, leased->devices, retry);
  ++service_.diagnostics().layouts_fetched;
  const std::lock_guard lock(mutex_);
  cache_.add(leased);
  return leased;
}

void LeasedLayouts::cover(const LeasedLayoutPtr& leased, layout::Instant time, const RetryOptions& retry) {
  if (standing(*leased).lease.holds(time)) return;
  extend(*leased, retry);
  if (!standing(*leased).lease.holds(time)) {
    throw Error(ErrorKind::protocol, object_url(leased->bucket, leased->key) + ": the gateway granted no lease");
  }
}

LeasedLayoutPtr LeasedLayouts::cover_or_follow(const LeasedLayoutPtr& leased, layout::Instant time,
                                               const RetryOptions& retry) try {
  cover(leased, time, retry);
  return leased;
} catch (const Error& error) {
  LeasedLayoutPtr moved = error.kind() == ErrorKind::expired ? follow(leased, retry) : nullptr;
  if (!moved) throw;
  return moved;
}

LeasedLayoutPtr LeasedLayouts::latest(LeasedLayoutPtr leased) const {
  const std::lock_guard lock(mutex_);
  while (leased->moved_to) leased = leased->moved_to;
  return leased;
}

LeasedLayoutPtr LeasedLayouts::follow(const LeasedLayoutPtr& leased, const RetryOptions& retry) {
  if (LeasedLayoutPtr known = latest(leased); known != leased) return known;
  if (!standing(*leased).superseded) return nullptr;
  const std::string& version_id = leased->version_id.empty() ? leased->info.version_id : leased->version_id;
  LeasedLayoutPtr now;
  try {
    now = fetch(
        {.bucket = leased->bucket, .key = leased->key, .version_id = version_id, .customer_key = leased->customer_key},
        nullptr, retry);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::service) throw;
    return nullptr;
  }
  const protocol::LayoutReply& before = leased->reply;
  if (scope_of(now->reply) != scope_of(before) || now->reply.row != before.row || now->reply.layout == before.layout) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (!leased->moved_to) leased->moved_to = now;
  std::ranges::replace(pinned_, leased, leased->moved_to);
  return leased->moved_to;
}

bool LeasedLayouts::renew_due(const std::stop_token& stop) {
  std::vector<LeasedLayoutPtr> due;
  {
    const std::lock_guard lock(mutex_);
    if (pinned_.empty()) return false;
    std::ranges::copy_if(pinned_, std::back_inserter(due), [now = clock_.now()](const LeasedLayoutPtr& leased) {
      return !leased->lost && leased->lease.due_for_renewal(now);
    });
    // The oldest first, so that one renewal serves all of its bucket.
    std::ranges::sort(due, {}, &LeasedLayout::feed);
  }
  for (const LeasedLayoutPtr& leased : due) {
    const layout::Lease lease = standing(*leased).lease;
    if (!lease.due_for_renewal(clock_.now())) continue;
    try {
      extend(*leased, {stop, 1, lease.duration});
    } catch (const std::exception& error) {
      service_.diagnostics().log(LogLevel::debug, fmt::format("could not renew a lease: {}", error.what()));
    }
  }
  return true;
}

void LeasedLayouts::extend(LeasedLayout& leased, const RetryOptions& retry) {
  RetryOptions renewing = retry;
  renewing.lease = standing(leased).lease.duration;
  if (!standing(leased).superseded) renew(leased, renewing);
  if (standing(leased).superseded) hold(leased, renewing);
}

void LeasedLayouts::renew(LeasedLayout& leased, const RetryOptions& retry) {
  const Renewal renewal = renew(leased.bucket, scope_of(leased.reply), standing(leased).feed, retry);
  const std::lock_guard lock(mutex_);
  leased.superseded |= renewal.reply.drop;
  apply_to(renewal, leased);
}

Renewal LeasedLayouts::renew(const std::string& bucket, const FeedScope& scope, uint64_t feed,
                             const RetryOptions& retry) {
  Renewal renewal = follow_feed(bucket, scope, batches_.oldest_feed(scope, feed), retry);
  if (renewal.since == feed || renewal.renews(feed) || renewal.drops(feed)) return renewal;
  return follow_feed(bucket, scope, feed, retry);
}

Renewal LeasedLayouts::follow_feed(const std::string& bucket, const FeedScope& scope, uint64_t since,
                                   const RetryOptions& retry) {
  const protocol::RenewRequest request{bucket, scope.bucket_id, since};
  Renewal renewal{scope, since, clock_.now(), protocol::RenewReply{.drop = true}};
  try {
    renewal.reply = decode_reply<protocol::RenewReply>(post(service_, "renew", request, "s3://" + bucket, retry).body);
    devices_.observe(renewal.reply.cluster, {}, retry);
  } catch (const Error& error) {
    if (error.code() != "NoSuchBucket") throw;
  }
  ++service_.diagnostics().renewals;
  std::ranges::sort(renewal.reply.changed);

  batches_.apply(renewal);
  const std::lock_guard lock(mutex_);
  for (const LeasedLayoutPtr& leased : pinned_) apply_to(renewal, *leased);
  for (const LeasedLayoutPtr& leased : cache_.all()) apply_to(renewal, *leased);
  cache_.remove_superseded();
  return renewal;
}

void LeasedLayouts::hold(LeasedLayout& leased, const RetryOptions& retry) {
  const std::string subject = object_url(leased.bucket, leased.key);
  const protocol::HoldRequest request{leased.bucket, leased.key, leased.reply.layout.blobs()};
  const layout::Instant asked_at = clock_.now();
  try {
    const auto reply = decode_reply<protocol::HoldReply>(post(service_, "hold", request, subject, retry).body);
    ++service_.diagnostics().holds;
    const std::lock_guard lock(mutex_);
    grant(leased, {asked_at, reply.lease}, 0);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::expired && error.code() != "NoSuchBucket") throw;
    const std::lock_guard lock(mutex_);
    leased.lost = true;
    throw Error(ErrorKind::expired,
                subject + ": the version being read was replaced or deleted, and its lease has run out; open it again",
                "LayoutExpired", error.http_status());
  }
}

}  // namespace crowfly::client
