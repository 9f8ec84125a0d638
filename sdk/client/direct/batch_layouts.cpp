#include "sdk/client/direct/batch_layouts.h"

#include "sdk/client/direct/protocol.h"

namespace crowfly::client {
namespace {

template <class Request>
FetchedBatch fetch_from(Context& context, std::string_view route, const Request& request, const RetryOptions& retry) {
  const std::string subject = "s3://" + request.bucket;
  // First, since another server would take the route for a key.
  context.devices.list(retry);
  const layout::Instant asked_at = context.clock->now();
  protocol::BatchReply reply;
  try {
    const Headers accept{{"accept", std::string(protocol::kRawBatchType)}};
    const HttpReply sent = post(context.service, route, request, subject, retry, Effect::none, accept);
    reply = decode_reply(sent.body, protocol::decode_raw);
  } catch (const Error& error) {
    if (!lacks_direct_access(error)) throw;
    throw FallbackNeeded(FallbackNeeded::Reason::no_permission, error.what());
  }
  context.devices.observe(reply.cluster, {}, retry);
  context.devices.set_priority(reply.priority);
  return {BatchContents{request.bucket, {reply.cluster.id, reply.bucket_id}, reply.feed, std::move(reply.objects)},
          layout::Lease{asked_at, reply.lease}, std::move(reply.common_prefixes),
          std::move(reply.next_continuation_token)};
}

FetchedBatch ask_for_keys(Context& context, const protocol::BatchRequest& request, const RetryOptions& retry) {
  FetchedBatch fetched = fetch_from(context, "batch", request, retry);
  const protocol::PackedObjects& objects = fetched.contents.objects;
  bool matches = objects.size() == request.keys.size();
  for (size_t index = 0; matches && index < objects.size(); ++index)
    matches = objects[index].key == request.keys[index];
  if (!matches) throw Error(ErrorKind::protocol, "s3://" + request.bucket + ": the gateway answered for other keys");
  return fetched;
}

FetchedBatch counted(Context& context, FetchedBatch fetched) {
  const protocol::PackedObjects& objects = fetched.contents.objects;
  uint64_t layouts = 0;
  for (size_t index = 0; index < objects.size(); ++index) layouts += objects[index].pieces.empty() ? 0 : 1;
  context.diagnostics.layouts_fetched += layouts;
  return fetched;
}

void check_cluster(const BatchContents& contents, const layout::ClusterId& serving) {
  if (serving == contents.scope.cluster) return;
  throw Error(ErrorKind::expired,
              "s3://" + contents.bucket + ": the batch is from another cluster than the endpoint serves; make it again",
              "LayoutExpired");
}

// Asks for the same keys again, and so learns in one request what the feed could not tell.
void confirm(Context& context, const BatchContents& contents, BatchLease& lease, const RetryOptions& retry) {
  check_cluster(contents, context.devices.list(retry)->cluster.id);
  const protocol::PackedObjects& objects = contents.objects;
  protocol::BatchRequest request{contents.bucket, {}};
  for (size_t index = 0; index < objects.size(); ++index) request.keys.emplace_back(objects[index].key);
  std::vector<bool> differs(objects.size(), true);
  FetchedBatch now;
  try {
    now = ask_for_keys(context, request, retry);
    check_cluster(contents, now.contents.scope.cluster);
  } catch (const Error& error) {
    if (error.code() != "NoSuchBucket") throw;
  }
  if (now.contents.scope == contents.scope) {
    for (size_t index = 0; index < objects.size(); ++index) {
      const protocol::BatchEntry was = objects[index];
      const protocol::BatchEntry is = now.contents.objects[index];
      differs[index] = is.row != was.row || is.pieces != was.pieces;
    }
  }
  context.layouts.batches().confirm(lease, differs, now.lease, now.contents.feed);
}

BatchLeases::Standing revived(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                              layout::Instant time, const RetryOptions& retry, layout::Instant since = {}) {
  BatchLeases& leases = context.layouts.batches();
  BatchLeases::Standing standing;
  const auto is_settled = [&] {
    standing = leases.standing(lease, index);
    return standing.changed || (!standing.dropped && standing.lease.holds(time) && standing.lease.asked_at >= since);
  };
  if (is_settled()) return standing;
  const BatchLeases::RenewalLock renewing(leases, contents.bucket, retry.stop);
  if (is_settled()) return standing;
  if (!standing.dropped) context.layouts.renew(contents.bucket, contents.scope, standing.feed, retry);
  if (!is_settled() && standing.dropped) confirm(context, contents, lease, retry);
  return leases.standing(lease, index);
}

layout::Layout unpacked(const std::string& bucket, const protocol::BatchEntry& entry) try {
  return protocol::unpack_layout(entry);
} catch (const layout::UnsupportedError& error) {
  throw FallbackNeeded(FallbackNeeded::Reason::declined, error.what());
} catch (const layout::FormatError& error) {
  throw Error(ErrorKind::protocol,
              object_url(bucket, std::string(entry.key)) + ": its layout in the batch is not valid: " + error.what());
}

}  // namespace

FetchedBatch fetch_batch(Context& context, const protocol::BatchRequest& request, const RetryOptions& retry) {
  return counted(context, ask_for_keys(context, request, retry));
}

FetchedBatch fetch_batch(Context& context, const protocol::ListRequest& request, const RetryOptions& retry) {
  FetchedBatch fetched = fetch_from(context, "list", request, retry);
  if (!request.continuation_token.empty() && fetched.next_continuation_token == request.continuation_token) {
    throw Error(ErrorKind::protocol, "s3://" + request.bucket + ": the listing is cut short with no way to go on");
  }
  return counted(context, std::move(fetched));
}

std::optional<layout::Lease> lease_in_batch(Context& context, const BatchContents& contents, BatchLease& lease,
                                            size_t index, layout::Instant time, const RetryOptions& retry,
                                            layout::Instant since) {
  const BatchLeases::Standing standing = revived(context, contents, lease, index, time, retry, since);
  return !standing.changed && standing.lease.holds(time) ? std::optional(standing.lease) : std::nullopt;
}

LeasedLayoutPtr leased_in_batch(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                                const RetryOptions& retry) {
  const protocol::BatchEntry entry = contents.objects[index];
  auto leased = std::make_shared<LeasedLayout>();
  leased->bucket = contents.bucket;
  leased->key = entry.key;
  leased->info.version_id = entry.version_id;
  leased->reply.cluster.id = contents.scope.cluster;
  leased->reply.bucket_id = contents.scope.bucket_id;
  leased->reply.row = entry.row;
  leased->reply.layout = unpacked(contents.bucket, entry);
  for (const layout::Piece& piece : leased->reply.layout.pieces) add_devices(leased->devices, piece.segments);
  // A restored batch may be this client's first business with the server. Its epoch is not the batch's to tell.
  context.devices.observe(context.devices.list(retry)->cluster, leased->devices, retry);

  const layout::Instant time = context.clock->now();
  const BatchLeases::Standing standing = revived(context, contents, lease, index, time, retry);
  leased->superseded = standing.changed;
  if (!standing.changed) grant(*leased, standing.lease, standing.feed);
  return context.layouts.cover_or_follow(leased, time, retry);
}

}  // namespace crowfly::client
