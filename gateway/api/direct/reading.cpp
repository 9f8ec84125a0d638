// The layout protocol's routes for readers (docs/reference/protocol.md).

#include <fmt/core.h>

#include "gateway/api/authorise.h"
#include "gateway/api/direct/handlers.h"
#include "gateway/api/json_calls.h"
#include "gateway/api/object_names.h"
#include "protocol/data/chunks.h"

namespace crowfly::gateway::api {
namespace {

ListQuery query_of(protocol::ListRequest request) {
  check_name("bucket", request.bucket);
  check_name("prefix", request.prefix);
  check_name("delimiter", request.delimiter);
  check_name("start_after", request.start_after);
  check_name("continuation_token", request.continuation_token);
  ListQuery query{std::move(request.bucket), std::move(request.prefix), std::move(request.delimiter),
                  std::move(request.start_after)};
  if (!request.continuation_token.empty()) query.after = parse_token("continuation_token", request.continuation_token);
  query.limit = std::min<size_t>(request.max_keys, protocol::kMaxBatchObjects);
  return query;
}

BatchFilter filter_for(const Call& call, const DirectServices& services, bool is_listing) {
  BatchFilter filter;
  const access::BucketAccess& bucket = *call.rules;
  // A cache must hear of each object that is read, and a listing does not say which will be.
  if (is_listing && bucket.is_cache) return {.gives_layout = [](std::string_view, const Fields*) { return false; }};
  const bool is_reachable = reaches_pool(*call.caller, bucket.pool);
  if (call.caller->has_policy() || bucket.policy || !is_reachable ||
      !could_allow(call.caller.get(), bucket, "GetObject")) {
    filter.gives_layout = [&call, &bucket, is_listing, is_reachable](std::string_view key, const Fields* tags) {
      const bool may_get =
          tags != nullptr && may(call, bucket, {.action = "GetObject", .key = key, .existing_tags = tags});
      if (may_get || is_listing || may_list(call, bucket, key)) return may_get && is_reachable;
      throw Error(Code::access_denied,
                  "Access Denied: this key is not allowed s3:GetObject on " + std::string(access::kArnPrefix) +
                      bucket.name + '/' + std::string(key) + ".",
                  {{"Action", "s3:GetObject"}});
    };
  }
  if (!call.is_over_tls()) return filter;
  filter.unseal = [&keyring = services.keyring](std::string_view sealed) {
    return keyring.unseal(Keyring::Purpose::data_key, sealed).value_or("");
  };
  return filter;
}

// The call gets no rules if the bucket is gone. A reader may still be in the middle of what it held.
Task<> enter_to_lease(Call& call, std::string bucket) {
  check_name("bucket", bucket);
  try {
    co_await enter_bucket(call, std::move(bucket), "GetObject");
  } catch (const Error& error) {
    if (error.code() == Code::no_such_bucket) co_return;
    throw;
  }
  if (reaches_pool(*call.caller, call.rules->pool)) co_return;
  throw Error(Code::access_denied, "Access Denied: the bucket is in another pool than the key's.");
}

// In a cache, an object that needs a device which is down is a miss.
Task<> leave_out_unreadable(const DirectServices& services, protocol::BatchReply& reply) {
  std::set<layout::DeviceId> down = services.arenas.lost_devices();
  if (down.empty()) co_return;
  std::vector<layout::RowId> rows;
  for (size_t i = 0; i < reply.objects.size(); ++i) {
    if (reply.objects[i].size > 0) rows.push_back(reply.objects[i].row);
  }
  auto checked = services.catalog.caches.evict_unreadable(std::move(rows), std::move(down));
  const std::set<layout::RowId> unreadable = co_await checked;
  const auto all = std::exchange(reply.objects, {});
  for (size_t i = 0; i < all.size(); ++i) {
    unreadable.contains(all[i].row) ? reply.objects.add({.key = all[i].key}) : reply.objects.add(all[i]);
  }
}

void respond_with_batch(Call& call, const DirectServices& services, protocol::BatchReply reply) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < reply.objects.size(); ++i) bytes += reply.objects[i].size;
  services.metrics.count_layout(bytes);
  reply.feed = feed_for(call, reply.feed);
  add_lease(reply, services);
  reply.priority = call.caller->direct_priority;
  if (call.header("accept") != protocol::kRawBatchType) return respond(call, reply);
  Fields headers{{"Content-Type", std::string(protocol::kRawBatchType)}, {"Cache-Control", "no-store"}};
  call.respond({200, std::move(headers), protocol::encode_raw(std::move(reply))});
}

}  // namespace

Task<> list_devices(Call& call, const DirectServices& services) {
  const access::Caller& caller = *call.caller;
  const bool is_root = caller.reaches_all_data;
  protocol::DeviceList list = services.registry.for_clients();
  auth::HostNames& names = services.host_names;
  if (!is_root) {
    const ClusterRecord cluster = co_await services.catalog.cluster.cluster();
    std::erase_if(list.devices, [&](const protocol::Device& device) {
      const auto record = std::ranges::find(cluster.devices, device.id, &DeviceRecord::id);
      return record == cluster.devices.end() || !reaches_pool(caller, record->pool);
    });
    names.limit_key(caller.key.id, caller.temporary ? caller.temporary->parent->direct : caller.direct,
                    caller.expires_at, /*replaces=*/false);
  }
  const WallTime until = caller.temporary ? caller.temporary->session.expires_at : WallTime::max();
  for (protocol::Device& device : list.devices) {
    if (!device.host_nqn.empty())
      device.host_nqn =
          names.issue(caller.key.id, caller.direct, is_root ? auth::HostNames::kEveryDevice : device.id, until);
  }
  respond(call, list);
}

Task<> pool_keys(Call& call, const DirectServices& services) {
  const ClusterRecord cluster = co_await services.catalog.cluster.cluster();
  std::map<PoolId, std::vector<layout::DeviceId>> pools;
  for (const DeviceRecord& device : cluster.devices) {
    if (reaches_pool(*call.caller, device.pool)) pools[device.pool].push_back(device.id);
  }
  // They change with each lease, so that a key which is revoked soon has none that is good.
  protocol::PoolKeyList list{services.registry.cluster(), services.lease};
  const int64_t now = std::chrono::system_clock::now().time_since_epoch() / list.period;
  for (const auto& entry : pools) {
    const auto key_of = [&](int64_t period) {
      return platform::to_hex(services.keyring.derive(
          fmt::format("pool {} of {}, period {}", static_cast<uint64_t>(entry.first), list.cluster.id.hex(), period)));
    };
    protocol::PoolKeys& keys = list.pools.emplace_back(entry.second, key_of(now));
    for (int64_t period = now - 2; period <= now + 1; ++period) keys.accepted.push_back(key_of(period));
  }
  const access::Caller& caller = *call.caller;
  respond(call,
          protocol::SealedPoolKeys::of(list, call.is_by_old_secret ? caller.old_secret : caller.signing_key().secret));
}

Task<> get_batch(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::BatchRequest>(call);
  check_name("bucket", request.bucket);
  if (request.keys.size() > protocol::kMaxBatchObjects) {
    throw Error(Code::invalid_argument, "A batch has at most 1,000 keys.");
  }
  for (const std::string& key : request.keys) check_key(key);
  co_await enter_bucket(call, request.bucket, "GetObject");
  auto found = services.catalog.objects.resolve_batch(call.rules->name, std::move(request.keys),
                                                      filter_for(call, services, /*is_listing=*/false));
  auto reply = co_await found;
  if (call.rules->is_cache) co_await leave_out_unreadable(services, reply);
  respond_with_batch(call, services, std::move(reply));
}

Task<> list_batch(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::ListRequest>(call);
  ListQuery query = query_of(std::move(request));
  co_await enter_bucket(call, query.bucket, "ListBucket");
  query.bucket = call.rules->name;
  Fields listing{{"prefix", query.prefix}, {"max-keys", std::to_string(query.limit)}};
  if (!query.delimiter.empty()) listing.emplace_back("delimiter", query.delimiter);
  require(call, *call.rules, {.action = "ListBucket", .listing = &listing});
  auto listed = services.catalog.objects.list_batch(std::move(query), filter_for(call, services, /*is_listing=*/true));
  auto page = co_await listed;
  if (page.last) page.reply.next_continuation_token = token_after(*page.last);
  respond_with_batch(call, services, std::move(page.reply));
}

// It names no keys, so it is good only while the policies are those that its layouts were given under. Otherwise the
// client must ask about each object. So it must in a cache, which learns only in that way what is still being read.
Task<> renew(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::RenewRequest>(call);
  const uint64_t since = request.since;
  const layout::BucketId bucket_id = request.bucket_id;
  co_await enter_to_lease(call, request.bucket);
  auto reply = co_await services.catalog.feed.renew(std::move(request));
  if (!call.rules || call.rules->name.id != bucket_id || call.rules->is_cache ||
      since < std::max(call.caller->policy_feed, call.rules->policy_feed) ||
      asks_about(call.caller.get(), *call.rules, access::Fact::Kind::time)) {
    reply = {.feed = reply.feed, .drop = true};
  } else if (const uint64_t safe = feed_for(call, reply.feed); safe < reply.feed) {
    reply.feed = std::max(since, safe);
  }
  add_lease(reply, services);
  respond(call, reply);
}

Task<> hold(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::HoldRequest>(call);
  check_name("key", request.key);
  co_await enter_to_lease(call, request.bucket);
  if (call.rules) {
    ObjectName name{call.rules->name, request.key};
    const Fields tags = co_await tags_to_judge(call, *call.rules, std::move(name));
    const Ask ask{.action = "GetObject", .key = request.key, .existing_tags = &tags};
    if (!may(call, *call.rules, {.action = "GetObjectVersion", .key = request.key, .existing_tags = &tags}))
      require(call, *call.rules, ask);
  }
  co_await services.catalog.space.hold(std::move(request.blobs));
  respond(call, protocol::HoldReply{services.lease});
}

Task<> report_damage(Call& call, const DirectServices& services) {
  auto report = co_await receive<protocol::DamageReport>(call);
  if (report.blobs.size() > protocol::kMaxReportedBlobs)
    throw Error(Code::invalid_argument, "A report has at most 1,000 blobs.");
  co_await services.catalog.maintenance.suspect(std::move(report.blobs));
  call.respond({204});
}

}  // namespace crowfly::gateway::api
