#include "sdk/client/direct/snapshots.h"

#include <fmt/core.h>

#include <algorithm>

#include "sdk/client/direct/protocol.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::client {
namespace {

using Form = layout::LayoutReply::Form;

FeedScope scope_of(const layout::LayoutReply& reply) { return {reply.cluster.id, reply.bucket_id}; }

void apply_to(const Renewal& renewal, Snapshot& snapshot) {
  if (snapshot.superseded || scope_of(snapshot.reply) != renewal.scope) return;
  if (renewal.drops(snapshot.feed) || renewal.changed(snapshot.reply.row)) {
    snapshot.superseded = true;
  } else if (renewal.renews(snapshot.feed)) {
    grant(snapshot, renewal.lease(), renewal.reply.feed);
  }
}

HttpReply ask_for_layout(Service& service, const ObjectRequest& request, const SnapshotPtr& known,
                         const Effort& effort) {
  Call call = Call::on_object("GET", request.bucket, request.key, request.version_id);
  add_headers(call.headers, request.conditions);
  call.headers["x-amz-checksum-mode"] = "ENABLED";
  add_customer_key(call.headers, request.customer_key);
  call.headers.emplace(layout::kLayoutHeader, layout::kProtocolVersion);
  if (known) call.headers.emplace(layout::kHaveHeader, known->reply.stamp);
  call.effort = effort;
  call.handler.choose = [](const HttpReply& head) {
    return head.header(layout::kLayoutHeader).empty() ? BodyUse::skip : BodyUse::keep;
  };
  HttpReply reply = service.call(std::move(call));
  if (reply.header(layout::kLayoutHeader).empty()) {
    const std::string_view reason = reply.header(layout::kDeclinedHeader);
    if (reason.empty()) throw Detour(Detour::Reason::not_crowfly, service.endpoint().url() + " gives no layouts");
    throw Detour(Detour::Reason::declined, fmt::format("{}: {}", object_url(request.bucket, request.key), reason));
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

SnapshotPtr make_snapshot(const ObjectRequest& request, HttpReply reply, layout::LayoutReply message) {
  if (message.form != Form::layout || !message.layout.covers(0, message.layout.size)) {
    throw Error(ErrorKind::protocol, object_url(request.bucket, request.key) + ": the layout leaves out some bytes");
  }
  // These describe the layout's reply, not the object.
  reply.headers.erase(std::string(layout::kLayoutHeader));
  reply.headers.erase("cache-control");
  if (const auto own = reply.headers.extract("x-crowfly-cache-control")) reply.headers["cache-control"] = own.mapped();
  reply.headers["content-length"] = std::to_string(message.layout.size);
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->bucket = request.bucket;
  snapshot->key = request.key;
  snapshot->version_id = request.version_id;
  snapshot->customer_key = request.customer_key;
  snapshot->info = object_info(reply, message.layout.size);
  for (const layout::Piece& piece : message.layout.pieces) add_devices(snapshot->devices, piece.segments);
  snapshot->feed = message.feed;
  snapshot->reply = std::move(message);
  return snapshot;
}

}  // namespace

Snapshots::Pin::Pin(Snapshots& owner, const SnapshotPtr& snapshot) : owner_(owner) {
  const std::lock_guard lock(owner_.mutex_);
  owner_.keeper_.wake(snapshot->lease.duration);
  entry_ = owner_.pinned_.insert(owner_.pinned_.end(), snapshot);
}

Snapshots::Pin::~Pin() {
  const std::lock_guard lock(owner_.mutex_);
  owner_.pinned_.erase(entry_);
}

Snapshots::Snapshots(const Config& config, Service& service, Devices& devices, const Clock& clock, bool background)
    : consistency_(config.consistency),
      service_(service),
      devices_(devices),
      clock_(clock),
      cache_(config.layout_cache_bytes),
      keeper_(background ? Keeper::Tend([this](const std::stop_token& stop) { return tend(stop); }) : nullptr) {}

Snapshots::Standing Snapshots::standing(const Snapshot& snapshot) const {
  const std::lock_guard lock(mutex_);
  return {snapshot.lease, snapshot.feed, snapshot.superseded};
}

SnapshotPtr Snapshots::cached(const std::string& bucket, const std::string& key, const std::string& version_id) {
  const std::lock_guard lock(mutex_);
  return cache_.find(bucket, key, version_id);
}

void Snapshots::forget(const std::string& bucket, const std::string& key) {
  const std::lock_guard lock(mutex_);
  cache_.remove(bucket, key);
}

SnapshotPtr Snapshots::resolve(const ObjectRequest& request, const SnapshotPtr& known, const Effort& effort) {
  const bool conditional = !request.conditions.if_match.empty() || !request.conditions.if_none_match.empty();
  if (known && consistency_ == Consistency::cached && !conditional && known->customer_key == request.customer_key) {
    if (!standing(*known).lease.holds(clock_.now())) renew(*known, effort);
    if (const Standing now = standing(*known); !now.superseded && now.lease.holds(clock_.now())) {
      ++service_.journal().layouts_reused;
      return known;
    }
  }
  return fetch(request, known, effort);
}

SnapshotPtr Snapshots::fetch(const ObjectRequest& request, const SnapshotPtr& known, const Effort& effort) {
  // First, so that a server with no layouts for this client is not asked for a body that nobody would read.
  devices_.list(effort);
  const layout::Instant asked_at = clock_.now();
  HttpReply reply;
  try {
    reply = ask_for_layout(service_, request, known, effort);
  } catch (const Error& error) {
    if (error.http_status() == 404 || error.http_status() == 412) forget(request.bucket, request.key);
    throw;
  }
  auto message = decode_reply<layout::LayoutReply>(reply.header(layout::kLayoutHeader));
  if (message.form == Form::in_body) message = decode_reply<layout::LayoutReply>(reply.body);
  const layout::Lease lease{asked_at, message.lease};
  devices_.set_priority(message.priority);

  if (known && message.form == Form::unchanged) {
    if (scope_of(message) != scope_of(known->reply)) return fetch(request, nullptr, effort);
    if (describes_alike(reply.headers, known->info.headers)) {
      devices_.observe(message.cluster, known->devices, effort);
      ++service_.journal().layouts_reused;
      const std::lock_guard lock(mutex_);
      grant(*known, lease, message.feed);
      return known;
    }
    message.form = Form::layout;
    message.layout = known->reply.layout;
  }
  SnapshotPtr snapshot = make_snapshot(request, std::move(reply), std::move(message));
  snapshot->lease = lease;
  devices_.observe(snapshot->reply.cluster, snapshot->devices, effort);
  ++service_.journal().layouts_fetched;
  const std::lock_guard lock(mutex_);
  cache_.add(snapshot);
  return snapshot;
}

void Snapshots::cover(const SnapshotPtr& snapshot, layout::Instant time, const Effort& effort) {
  if (standing(*snapshot).lease.holds(time)) return;
  extend(*snapshot, effort);
  if (!standing(*snapshot).lease.holds(time)) {
    throw Error(ErrorKind::protocol, object_url(snapshot->bucket, snapshot->key) + ": the gateway granted no lease");
  }
}

SnapshotPtr Snapshots::cover_or_follow(const SnapshotPtr& snapshot, layout::Instant time, const Effort& effort) try {
  cover(snapshot, time, effort);
  return snapshot;
} catch (const Error& error) {
  SnapshotPtr moved = error.kind() == ErrorKind::expired ? follow(snapshot, effort) : nullptr;
  if (!moved) throw;
  return moved;
}

SnapshotPtr Snapshots::latest(SnapshotPtr snapshot) const {
  const std::lock_guard lock(mutex_);
  while (snapshot->moved_to) snapshot = snapshot->moved_to;
  return snapshot;
}

SnapshotPtr Snapshots::follow(const SnapshotPtr& snapshot, const Effort& effort) {
  if (SnapshotPtr known = latest(snapshot); known != snapshot) return known;
  if (!standing(*snapshot).superseded) return nullptr;
  const std::string& version_id = snapshot->version_id.empty() ? snapshot->info.version_id : snapshot->version_id;
  SnapshotPtr now;
  try {
    now = fetch({.bucket = snapshot->bucket,
                 .key = snapshot->key,
                 .version_id = version_id,
                 .customer_key = snapshot->customer_key},
                nullptr, effort);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::service) throw;
    return nullptr;
  }
  const layout::LayoutReply& before = snapshot->reply;
  if (scope_of(now->reply) != scope_of(before) || now->reply.row != before.row || now->reply.layout == before.layout) {
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (!snapshot->moved_to) snapshot->moved_to = now;
  std::ranges::replace(pinned_, snapshot, snapshot->moved_to);
  return snapshot->moved_to;
}

bool Snapshots::tend(const std::stop_token& stop) {
  std::vector<SnapshotPtr> due;
  {
    const std::lock_guard lock(mutex_);
    if (pinned_.empty()) return false;
    std::ranges::copy_if(pinned_, std::back_inserter(due), [now = clock_.now()](const SnapshotPtr& snapshot) {
      return !snapshot->lost && snapshot->lease.due_for_renewal(now);
    });
    // The oldest first, so that one renewal serves all of its bucket.
    std::ranges::sort(due, {}, &Snapshot::feed);
  }
  for (const SnapshotPtr& snapshot : due) {
    const layout::Lease lease = standing(*snapshot).lease;
    if (!lease.due_for_renewal(clock_.now())) continue;
    try {
      extend(*snapshot, {stop, 1, lease.duration});
    } catch (const std::exception& error) {
      service_.journal().log(LogLevel::debug, fmt::format("could not renew a lease: {}", error.what()));
    }
  }
  return true;
}

void Snapshots::extend(Snapshot& snapshot, const Effort& effort) {
  Effort renewing = effort;
  renewing.lease = standing(snapshot).lease.duration;
  if (!standing(snapshot).superseded) renew(snapshot, renewing);
  if (standing(snapshot).superseded) hold(snapshot, renewing);
}

void Snapshots::renew(Snapshot& snapshot, const Effort& effort) {
  const Renewal renewal = renew(snapshot.bucket, scope_of(snapshot.reply), standing(snapshot).feed, effort);
  const std::lock_guard lock(mutex_);
  snapshot.superseded |= renewal.reply.drop;
  apply_to(renewal, snapshot);
}

Renewal Snapshots::renew(const std::string& bucket, const FeedScope& scope, uint64_t feed, const Effort& effort) {
  Renewal renewal = follow_feed(bucket, scope, batches_.oldest_feed(scope, feed), effort);
  if (renewal.since == feed || renewal.renews(feed) || renewal.drops(feed)) return renewal;
  return follow_feed(bucket, scope, feed, effort);
}

Renewal Snapshots::follow_feed(const std::string& bucket, const FeedScope& scope, uint64_t since,
                               const Effort& effort) {
  const layout::RenewRequest request{bucket, scope.bucket_id, since};
  Renewal renewal{scope, since, clock_.now(), layout::RenewReply{.drop = true}};
  try {
    renewal.reply = decode_reply<layout::RenewReply>(post(service_, "renew", request, "s3://" + bucket, effort));
    devices_.observe(renewal.reply.cluster, {}, effort);
  } catch (const Error& error) {
    if (error.code() != "NoSuchBucket") throw;
  }
  ++service_.journal().renewals;
  std::ranges::sort(renewal.reply.changed);

  batches_.apply(renewal);
  const std::lock_guard lock(mutex_);
  for (const SnapshotPtr& snapshot : pinned_) apply_to(renewal, *snapshot);
  for (const SnapshotPtr& snapshot : cache_.all()) apply_to(renewal, *snapshot);
  cache_.remove_superseded();
  return renewal;
}

void Snapshots::hold(Snapshot& snapshot, const Effort& effort) {
  const std::string subject = object_url(snapshot.bucket, snapshot.key);
  const layout::HoldRequest request{snapshot.bucket, snapshot.key, snapshot.reply.layout.blobs()};
  const layout::Instant asked_at = clock_.now();
  try {
    const auto reply = decode_reply<layout::HoldReply>(post(service_, "hold", request, subject, effort));
    ++service_.journal().holds;
    const std::lock_guard lock(mutex_);
    grant(snapshot, {asked_at, reply.lease}, 0);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::expired && error.code() != "NoSuchBucket") throw;
    const std::lock_guard lock(mutex_);
    snapshot.lost = true;
    throw Error(ErrorKind::expired,
                subject + ": the version being read was replaced or deleted, and its lease has run out; open it again",
                "LayoutExpired", error.http_status());
  }
}

}  // namespace crowfly::client
