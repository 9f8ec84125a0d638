#include "sdk/client/direct/batch_layouts.h"

#include "sdk/client/direct/protocol.h"

namespace crowfly::client {
namespace {

template <class Request>
FetchedBatch ask(Context& context, std::string_view route, const Request& request, const Effort& effort) {
  const std::string subject = "s3://" + request.bucket;
  // First, since another server would take the route for a key.
  context.devices.list(effort);
  const layout::Instant asked_at = context.clock->now();
  layout::BatchReply reply;
  try {
    const HttpReply sent =
        post_for_reply(context.service, route, request, subject, effort, Effect::none, layout::kRawBatchType);
    const bool is_raw = sent.header("content-type") == layout::kRawBatchType;
    reply = decode_reply(sent.body, is_raw ? layout::decode_raw : layout::decode<layout::BatchReply>);
  } catch (const Error& error) {
    if (lacks_direct_access(error)) throw Detour(Detour::Reason::no_permission, error.what());
    if (error.code() != "NotImplemented") throw;
    throw Detour(Detour::Reason::declined, subject + ": the gateway gives no batches of layouts; upgrade it");
  }
  context.devices.observe(reply.cluster, {}, effort);
  context.devices.set_priority(reply.priority);
  return {BatchContents{request.bucket, {reply.cluster.id, reply.bucket_id}, reply.feed, std::move(reply.objects)},
          layout::Lease{asked_at, reply.lease}, std::move(reply.common_prefixes),
          std::move(reply.next_continuation_token)};
}

FetchedBatch ask_for_keys(Context& context, const layout::BatchRequest& request, const Effort& effort) {
  FetchedBatch fetched = ask(context, "batch", request, effort);
  const layout::PackedObjects& objects = fetched.contents.objects;
  bool matches = objects.size() == request.keys.size();
  for (size_t index = 0; matches && index < objects.size(); ++index)
    matches = objects[index].key == request.keys[index];
  if (!matches) throw Error(ErrorKind::protocol, "s3://" + request.bucket + ": the gateway answered for other keys");
  return fetched;
}

FetchedBatch counted(Context& context, FetchedBatch fetched) {
  const layout::PackedObjects& objects = fetched.contents.objects;
  uint64_t layouts = 0;
  for (size_t index = 0; index < objects.size(); ++index) layouts += objects[index].pieces.empty() ? 0 : 1;
  context.journal.layouts_fetched += layouts;
  return fetched;
}

void check_cluster(const BatchContents& contents, const layout::ClusterId& serving) {
  if (serving == contents.scope.cluster) return;
  throw Error(ErrorKind::expired,
              "s3://" + contents.bucket + ": the batch is from another cluster than the endpoint serves; make it again",
              "LayoutExpired");
}

// Asks for the same keys again, and so learns in one request what the feed could not tell.
void confirm(Context& context, const BatchContents& contents, BatchLease& lease, const Effort& effort) {
  check_cluster(contents, context.devices.list(effort)->cluster.id);
  const layout::PackedObjects& objects = contents.objects;
  layout::BatchRequest request{contents.bucket, {}};
  for (size_t index = 0; index < objects.size(); ++index) request.keys.emplace_back(objects[index].key);
  std::vector<bool> differs(objects.size(), true);
  FetchedBatch now;
  try {
    now = ask_for_keys(context, request, effort);
    check_cluster(contents, now.contents.scope.cluster);
  } catch (const Error& error) {
    if (error.code() != "NoSuchBucket") throw;
  }
  if (now.contents.scope == contents.scope) {
    for (size_t index = 0; index < objects.size(); ++index) {
      const layout::BatchEntry was = objects[index];
      const layout::BatchEntry is = now.contents.objects[index];
      differs[index] = is.row != was.row || is.pieces != was.pieces;
    }
  }
  context.snapshots.batches().confirm(lease, differs, now.lease, now.contents.feed);
}

BatchLeases::Standing revived(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                              layout::Instant time, const Effort& effort) {
  BatchLeases& leases = context.snapshots.batches();
  BatchLeases::Standing standing;
  const auto is_settled = [&] {
    standing = leases.standing(lease, index);
    return standing.changed || (!standing.dropped && standing.lease.holds(time));
  };
  if (is_settled()) return standing;
  const BatchLeases::Turn turn(leases, contents.bucket, effort.stop);
  if (is_settled()) return standing;
  if (!standing.dropped) context.snapshots.renew(contents.bucket, contents.scope, standing.feed, effort);
  if (!is_settled() && standing.dropped) confirm(context, contents, lease, effort);
  return leases.standing(lease, index);
}

layout::Layout unpacked(const std::string& bucket, const layout::BatchEntry& entry) try {
  return layout::unpack_layout(entry);
} catch (const layout::UnsupportedError& error) {
  throw Detour(Detour::Reason::declined, error.what());
} catch (const layout::FormatError& error) {
  throw Error(ErrorKind::protocol,
              object_url(bucket, std::string(entry.key)) + ": its layout in the batch is not valid: " + error.what());
}

}  // namespace

FetchedBatch fetch_batch(Context& context, const layout::BatchRequest& request, const Effort& effort) {
  return counted(context, ask_for_keys(context, request, effort));
}

FetchedBatch fetch_batch(Context& context, const layout::ListRequest& request, const Effort& effort) {
  FetchedBatch fetched = ask(context, "list", request, effort);
  if (!request.continuation_token.empty() && fetched.next_continuation_token == request.continuation_token) {
    throw Error(ErrorKind::protocol, "s3://" + request.bucket + ": the listing is cut short with no way to go on");
  }
  return counted(context, std::move(fetched));
}

std::optional<layout::Lease> lease_in_batch(Context& context, const BatchContents& contents, BatchLease& lease,
                                            size_t index, layout::Instant time, const Effort& effort) {
  const BatchLeases::Standing standing = revived(context, contents, lease, index, time, effort);
  return !standing.changed && standing.lease.holds(time) ? std::optional(standing.lease) : std::nullopt;
}

SnapshotPtr snapshot_in_batch(Context& context, const BatchContents& contents, BatchLease& lease, size_t index,
                              const Effort& effort) {
  const layout::BatchEntry entry = contents.objects[index];
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->bucket = contents.bucket;
  snapshot->key = entry.key;
  snapshot->info.version_id = entry.version_id;
  snapshot->reply.cluster.id = contents.scope.cluster;
  snapshot->reply.bucket_id = contents.scope.bucket_id;
  snapshot->reply.row = entry.row;
  snapshot->reply.layout = unpacked(contents.bucket, entry);
  for (const layout::Piece& piece : snapshot->reply.layout.pieces) add_devices(snapshot->devices, piece.segments);
  // A restored batch may be this client's first business with the server. Its epoch is not the batch's to tell.
  context.devices.observe(context.devices.list(effort)->cluster, snapshot->devices, effort);

  const layout::Instant time = context.clock->now();
  const BatchLeases::Standing standing = revived(context, contents, lease, index, time, effort);
  snapshot->superseded = standing.changed;
  if (!standing.changed) grant(*snapshot, standing.lease, standing.feed);
  return context.snapshots.cover_or_follow(snapshot, time, effort);
}

}  // namespace crowfly::client
