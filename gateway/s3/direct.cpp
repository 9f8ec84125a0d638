// The layout protocol's own routes (docs/protocol.md).

#include <boost/algorithm/string/case_conv.hpp>

#include "gateway/s3/attributes.h"
#include "gateway/s3/conditions.h"
#include "gateway/s3/json_calls.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/routes.h"
#include "gateway/s3/versions.h"
#include "layout/put_batch.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr size_t kMaxControllerNameBytes = 1024;
constexpr size_t kMaxNameBytes = 32 << 10;

DeviceChoice choose_devices(Call& call) {
  static std::atomic<uint64_t> rotation = 0;
  return {rotation++, call.services.arenas.lost_devices(), call.services.arenas.shunned_devices()};
}

// A body could carry what the URL of S3's own request could not.
void check_name(const std::string& field, std::string_view value) {
  if (value.size() <= kMaxNameBytes && http::is_text(value)) return;
  throw Error(Code::invalid_argument, '"' + field + "\" must be at most 32 KiB, without NUL.");
}

ListQuery query_of(layout::ListRequest request) {
  check_name("bucket", request.bucket);
  check_name("prefix", request.prefix);
  check_name("delimiter", request.delimiter);
  check_name("start_after", request.start_after);
  check_name("continuation_token", request.continuation_token);
  ListQuery query{std::move(request.bucket), std::move(request.prefix), std::move(request.delimiter),
                  std::move(request.start_after)};
  if (!request.continuation_token.empty()) query.after = parse_token("continuation_token", request.continuation_token);
  query.limit = std::min<size_t>(request.max_keys, layout::kMaxBatchObjects);
  return query;
}

Commit commit_of(layout::CommitRequest request) {
  Fields headers;
  for (auto& [name, value] : request.headers)
    headers.emplace_back(boost::algorithm::to_lower_copy(name), std::move(value));
  check_commit_headers(headers);
  size_t shards = 0;
  for (const layout::Segment& segment : request.segments) shards += segment.data_shards();
  if (shards > layout::kMaxBlobShards) throw Error(Code::invalid_layout, "A blob has at most 32,768 data shards.");

  const uint64_t size = request.segments.empty() ? 0 : request.segments.back().end();
  // Shaped like a multipart upload's, which tools know not to take for an MD5.
  const std::string etag =
      layout::to_hex(layout::checksum(layout::Algorithm::md5, layout::bytes_of(request.blob.raw())).digest) + "-1";
  // Each part has its type's name: GCC 12 destroys one in bare braces twice if a later one throws.
  return {Destination{}, NewBlob{request.blob, std::move(request.segments)},
          Summary{size, etag, ObjectChecksum{request.checksum}}, metadata_in(headers), write_condition_in(headers)};
}

// As unlikely to be taken as the reservation's own id, and the same for a retry.
layout::BlobId blob_in_batch(layout::BlobId id, size_t index) {
  for (size_t byte = 0; byte < 2; ++byte) {
    char& last = id.bytes[id.bytes.size() - 1 - byte];
    last = static_cast<char>(static_cast<uint8_t>(last) ^ ((index + 1) >> (8 * byte)));
  }
  return id;
}

std::vector<Commit> commits_of(layout::CommitBatchRequest request) {
  if (request.objects.empty() || request.objects.size() > layout::kMaxBatchObjects) {
    throw Error(Code::invalid_argument, "A batch has from 1 to 1,000 objects.");
  }
  std::vector<Commit> commits;
  commits.reserve(request.objects.size());
  for (auto& [key, segments, checksum, headers] : request.objects) {
    check_key(key);
    const layout::BlobId blob = blob_in_batch(request.reservation, commits.size());
    commits.push_back(commit_of({blob, std::move(segments), std::move(checksum), std::move(headers)}));
    commits.back().destination.key = std::move(key);
  }
  return commits;
}

void respond_with_batch(Call& call, layout::BatchReply reply) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < reply.objects.size(); ++i) bytes += reply.objects[i].size;
  call.services.metrics.count_layout(bytes);
  if (call.header("accept") != layout::kRawBatchType) return respond(call, std::move(reply));
  reply.lease = call.services.lease;
  reply.cluster = call.services.roster.cluster();
  Fields headers{{"Content-Type", std::string(layout::kRawBatchType)}, {"Cache-Control", "no-store"}};
  call.respond({200, std::move(headers), layout::encode_raw(std::move(reply))});
}

std::string version_text(VersionId version) { return version == kNullVersion ? "" : to_text(version); }

}  // namespace

Task<> list_devices(Call& call) {
  layout::DeviceList list = call.services.roster.for_clients();
  for (layout::Device& device : list.devices) {
    if (device.host_nqn.empty()) continue;
    device.host_nqn = call.services.host_names.issue(call.signature.access_key, auth::DirectAccess::write);
  }
  co_return respond(call, std::move(list));
}

Task<> get_batch(Call& call) {
  auto request = co_await receive<layout::BatchRequest>(call);
  check_name("bucket", request.bucket);
  if (request.keys.size() > layout::kMaxBatchObjects) {
    throw Error(Code::invalid_argument, "A batch has at most 1,000 keys.");
  }
  for (const std::string& key : request.keys) check_key(key);
  auto reply = co_await call.services.catalog.resolve_batch(std::move(request));
  respond_with_batch(call, std::move(reply));
}

Task<> list_batch(Call& call) {
  auto request = co_await receive<layout::ListRequest>(call);
  ListQuery query = query_of(std::move(request));
  auto page = co_await call.services.catalog.list_batch(std::move(query));
  if (page.last) page.reply.next_continuation_token = token_after(*page.last);
  respond_with_batch(call, std::move(page.reply));
}

Task<> renew(Call& call) {
  auto request = co_await receive<layout::RenewRequest>(call);
  auto reply = co_await call.services.catalog.changes(std::move(request));
  respond(call, std::move(reply));
}

Task<> hold(Call& call) {
  auto request = co_await receive<layout::HoldRequest>(call);
  co_await call.services.catalog.hold(std::move(request.blobs));
  respond(call, layout::HoldReply{});
}

Task<> reserve(Call& call) {
  auto request = co_await receive<layout::ReserveRequest>(call);
  check_key(request.key);
  if (request.upload_id.empty() != (request.part_number == 0) || request.part_number > kMaxParts) {
    throw Error(Code::invalid_argument, "A part needs both an upload_id and a part_number from 1 to 10,000.");
  }
  const DeviceChoice choice = choose_devices(call);
  auto grant = co_await call.services.catalog.reserve(call.signature.access_key, std::move(request), choice);
  respond(call, std::move(grant));
}

Task<> extend(Call& call) {
  auto request = co_await receive<layout::ExtendRequest>(call);
  for (const layout::Controller& controller : request.controllers) {
    if (controller.path.size() + controller.host_nqn.size() <= kMaxControllerNameBytes) continue;
    throw Error(Code::invalid_argument, "A controller's path and host_nqn are together at most 1,024 bytes.");
  }
  const DeviceChoice choice = request.bytes > 0 ? choose_devices(call) : DeviceChoice();
  auto grant = co_await call.services.catalog.extend(call.signature.access_key, std::move(request), choice);
  respond(call, std::move(grant));
}

Task<> commit(Call& call) {
  auto request = co_await receive<layout::CommitRequest>(call);
  Commit written = commit_of(std::move(request));
  const Stored stored =
      co_await call.services.catalog.commit_reservation(call.signature.access_key, std::move(written));
  call.services.metrics.count_direct_write(stored.summary.size);
  Fields headers;
  add_expiry(headers, stored.expiry);
  respond(call, layout::CommitReply{quoted(stored.summary.etag), version_text(stored.version)}, std::move(headers));
}

Task<> reserve_batch(Call& call) {
  auto request = co_await receive<layout::ReserveBatchRequest>(call);
  check_name("bucket", request.bucket);
  const auto is_run = [](uint64_t bytes) { return bytes > 0 && bytes <= layout::kMaxRunBytes; };
  if (request.runs.size() > layout::kMaxBatchObjects || !std::ranges::all_of(request.runs, is_run)) {
    throw Error(Code::invalid_argument, "A batch has at most 1,000 runs, each of 1 byte to 1 MiB.");
  }
  auto granted = call.services.catalog.reserve_batch(call.signature.access_key, std::move(request.bucket),
                                                     std::move(request.runs), choose_devices(call));
  auto grant = co_await granted;
  respond(call, std::move(grant));
}

Task<> commit_batch(Call& call) {
  auto request = co_await receive<layout::CommitBatchRequest>(call);
  const ReservationId reservation = request.reservation;
  std::vector<Commit> commits = commits_of(std::move(request));
  layout::CommitBatchReply reply;
  reply.objects.reserve(commits.size());
  uint64_t bytes = 0;
  for (const Commit& commit : commits) {
    reply.objects.push_back({quoted(commit.summary.etag)});
    bytes += commit.summary.size;
  }
  auto committed = call.services.catalog.commit_batch(call.signature.access_key, reservation, std::move(commits));
  const std::vector<VersionId> versions = co_await committed;
  call.services.metrics.count_direct_write(bytes);
  for (size_t i = 0; i < versions.size(); ++i) reply.objects[i].version_id = version_text(versions[i]);
  respond(call, std::move(reply));
}

Task<> release(Call& call) {
  auto request = co_await receive<layout::ReleaseRequest>(call);
  co_await call.services.catalog.release(call.signature.access_key, std::move(request));
  call.respond({204});
}

Task<> report_damage(Call& call) {
  auto report = co_await receive<layout::DamageReport>(call);
  if (report.blobs.size() > layout::kMaxReportedBlobs)
    throw Error(Code::invalid_argument, "A report has at most 1,000 blobs.");
  co_await call.services.catalog.suspect(std::move(report.blobs));
  call.respond({204});
}

}  // namespace crowfly::gateway::s3
