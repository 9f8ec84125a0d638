// The layout protocol's routes for writers (docs/reference/protocol.md).

#include <atomic>
#include <numeric>

#include "gateway/api/appends.h"
#include "gateway/api/authorise.h"
#include "gateway/api/conditions.h"
#include "gateway/api/direct/handlers.h"
#include "gateway/api/encryption.h"
#include "gateway/api/honoured.h"
#include "gateway/api/json_calls.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "platform/text.h"
#include "protocol/data/put_batch.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxControllerNameBytes = 1024;

using Granting = std::function<Future<protocol::Grant>()>;

DeviceChoice choose_devices(const DirectServices& services) {
  static std::atomic<uint64_t> rotation = 0;
  return {rotation++, services.arenas.lost_devices(), services.arenas.shunned_devices()};
}

// Asks until there is room for `bytes`, or no hope of that soon. The lease of `renewed` is kept up meanwhile.
Task<protocol::Grant> grant_when_there_is_room(Call& call, const DirectServices& services, uint64_t bytes,
                                               const Granting& ask, const ReservationId* renewed) {
  std::optional<Shortages::Wait> wait;
  for (;;) {
    if (bytes > 0 && call.rules) services.arenas.shortages().admit(call.rules->pool, call.rules->claimant());
    try {
      auto granted = ask();
      protocol::Grant grant = co_await granted;
      add_lease(grant, services);
      co_return grant;
    } catch (const Error& error) {
      if (error.code() != Code::insufficient_storage || bytes == 0 || !call.rules || call.declines_to_wait()) throw;
    }
    if (!wait) {
      wait = Shortages::Wait{call.rules->pool, call.rules->scheme, call.rules->claimant(), bytes};
      co_await services.arenas.give_back_spare(wait->pool);
      continue;
    }
    if (renewed != nullptr) {
      const protocol::ExtendRequest request{.blob = *renewed};
      auto renewal = services.catalog.space.extend(call.caller->key.id, request, DeviceChoice());
      co_await renewal;
    }
    auto room = services.arenas.shortages().wait_for_room(*wait);
    co_await room;
  }
}

// The client may write this object by plain S3, and others directly.
Error declined(const std::string& why) {
  return Error(Code::access_denied, "Access Denied: " + why + ".")
      .with_headers({{std::string(protocol::kDeclinedHeader), why}});
}

// Only a write of one whole object may append.
Fields headers_in(const Call& call, std::map<std::string, std::string> given, bool may_append) {
  static const HeaderRules kRules = kMetadataHeaders + kWriteConditions;
  static const HeaderRules kRulesOfObject = kRules + kWriteOffset;
  return headers_in_body(call, may_append ? kRulesOfObject : kRules, std::move(given));
}

Reserver reserver_of(const Call& call, bool is_encrypted, bool client_encrypts) {
  if (!reaches_pool(*call.caller, call.rules->pool)) throw declined("the bucket is in another pool than the key's");
  if (is_encrypted && !client_encrypts)
    throw declined("the object must be encrypted, and this client does not do that");
  if (is_encrypted && !call.is_over_tls())
    throw declined("the object must be encrypted, and keys travel only over HTTPS");
  return {call.caller->key.id, call.rules->name, is_encrypted};
}

Task<ReservedFor> enter_reservation(Call& call, const DirectServices& services, ReservationId id) {
  std::optional<ReservedFor> reserved = co_await services.catalog.space.find_reservation(call.caller->key.id, id);
  if (!reserved) throw unknown_reservation();
  co_await enter_bucket(call, reserved->destination.bucket, "PutObject");
  co_return std::move(*reserved);
}

// It refuses now what the commit would.
Task<std::pair<Encryption, std::string>> encryption_of_append(Call& call, const DirectServices& services,
                                                              const Destination& destination, const Fields& headers) {
  const AppendRules rules = co_await append_rules(call, destination.key, headers);
  WriteCondition condition = write_condition_in(headers);
  condition.append = append_in(call, destination.key, headers, rules.encryption);
  auto checked = services.catalog.objects.check_write(destination, std::move(condition), Lock(), 0);
  co_await checked;
  co_return rules.encryption;
}

// A part has its upload's, and an append its object's.
Task<std::pair<Encryption, std::string>> encryption_at(Call& call, const DirectServices& services,
                                                       const Destination& destination, const Fields& headers) {
  if (find(headers, kWriteOffsetHeader)) co_return co_await encryption_of_append(call, services, destination, headers);
  if (destination.upload_id.empty()) co_return encryption_in(call, headers);
  std::string customer_key = customer_key_in(call, headers);
  const PartList found = co_await services.catalog.objects.list_parts(destination, 0, 0);
  require_customer_key(found.upload.metadata.encryption, customer_key);
  co_return std::pair(found.upload.metadata.encryption, std::move(customer_key));
}

// A writer that was told to encrypt before the bucket stopped asking for that has still done so.
std::pair<Encryption, std::string> encryption_of_object(Call& call, const Fields& headers, bool is_encrypted) {
  auto asked = encryption_in(call, headers);
  if (!is_encrypted && (find(headers, kEncryptionHeader) || !asked.second.empty())) {
    throw Error(Code::invalid_request, "The headers ask for encryption, and those of the reservation did not.");
  }
  if (asked.second.empty()) asked.first.kind = is_encrypted ? Encryption::Kind::managed : Encryption::Kind::none;
  return asked;
}

std::string etag_of(const protocol::CommitRequest& request, const std::string& customer_key) {
  if (!request.md5.empty()) {
    const std::string md5 = platform::to_hex(request.md5);
    return customer_key.empty() ? md5 : etag_under(customer_key, md5);
  }
  // Shaped like a multipart upload's, which tools know not to take for an MD5.
  return platform::to_hex(layout::checksum(layout::Algorithm::md5, platform::bytes_of(request.blob.raw())).digest) +
         "-1";
}

Commit commit_of(const Call& call, const DirectServices& services, protocol::CommitRequest request,
                 const Fields& headers, const std::pair<Encryption, std::string>& encryption) {
  size_t shards = 0;
  for (const layout::Segment& segment : request.segments) shards += segment.data_shards();
  if (shards > layout::kMaxBlobShards) throw Error(Code::invalid_layout, "A blob has at most 32,768 data shards.");

  const uint64_t size = request.segments.empty() ? 0 : request.segments.back().end();
  const std::string etag = etag_of(request, encryption.second);
  // Each part has its type's name: GCC 12 destroys one in bare braces twice if a later one throws.
  Commit commit{Destination{}, NewBlob{request.blob, std::move(request.segments)},
                Summary{size, etag, ObjectChecksum{request.checksum}}, metadata_in(headers),
                write_condition_in(headers)};
  commit.metadata.encryption = encryption.first;
  if (request.data_key.empty()) return commit;
  if (!call.is_over_tls()) throw Error(Code::invalid_request, "A data key may be sent only over HTTPS.");
  std::get<NewBlob>(commit.content).sealed_key = services.keyring.seal_data_key(request.data_key, encryption.second);
  return commit;
}

// As unlikely to be taken as the reservation's own id, and the same for a retry.
layout::BlobId blob_in_batch(layout::BlobId id, size_t index) {
  for (size_t byte = 0; byte < 2; ++byte) {
    char& last = id.bytes[id.bytes.size() - 1 - byte];
    last = static_cast<char>(static_cast<uint8_t>(last) ^ ((index + 1) >> (8 * byte)));
  }
  return id;
}

std::vector<Commit> commits_of(Call& call, const DirectServices& services, protocol::CommitBatchRequest request,
                               bool is_encrypted) {
  std::vector<Commit> commits;
  commits.reserve(request.objects.size());
  for (auto& [key, segments, checksum, given, data_key] : request.objects) {
    check_key(key);
    const Fields headers = headers_in(call, std::move(given), /*may_append=*/false);
    require_write(call, key, headers);
    const layout::BlobId blob = blob_in_batch(request.reservation, commits.size());
    commits.push_back(commit_of(call, services,
                                {blob, std::move(segments), std::move(checksum), {}, std::move(data_key)}, headers,
                                encryption_of_object(call, headers, is_encrypted)));
    commits.back().destination = {call.rules->name, std::move(key)};
  }
  return commits;
}

std::string version_text(VersionId version) { return version == kNullVersion ? "" : to_text(version); }

}  // namespace

Task<> reserve(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::ReserveRequest>(call);
  check_key(request.key);
  if (request.upload_id.empty() != (request.part_number == 0) || request.part_number > protocol::kMaxParts) {
    throw Error(Code::invalid_argument, "A part needs both an upload_id and a part_number from 1 to 10,000.");
  }
  check_name("bucket", request.bucket);
  co_await enter_bucket(call, request.bucket, "PutObject");
  const Fields headers = headers_in(call, std::move(request.headers), request.upload_id.empty());
  const Destination destination{call.rules->name, request.key, request.upload_id, request.part_number};
  co_await require_write(call, destination, headers);
  const auto encryption = co_await encryption_at(call, services, destination, headers);
  const Reserver reserver = reserver_of(call, encryption.first.is_on(), request.encrypts);
  const Granting ask = [&] { return services.catalog.space.reserve(reserver, request, choose_devices(services)); };
  auto grant =
      co_await grant_when_there_is_room(call, services, std::max(request.bytes, request.expected_bytes), ask, nullptr);
  services.arenas.shortages().expect(call.rules->pool, call.rules->scheme, call.rules->claimant(),
                                     std::min(request.expected_bytes, layout::kMaxBlobBytes));
  respond(call, grant);
}

Task<> extend(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::ExtendRequest>(call);
  for (const protocol::Controller& controller : request.controllers) {
    if (controller.path.size() + controller.host_nqn.size() + controller.head.size() <= kMaxControllerNameBytes)
      continue;
    throw Error(Code::invalid_argument, "A controller's path, host_nqn and head are together at most 1,024 bytes.");
  }
  const auto reserved = co_await services.catalog.space.find_reservation(call.caller->key.id, request.blob);
  if (reserved && !reserved->destination.bucket.empty())
    co_await enter_bucket(call, reserved->destination.bucket, "PutObject");
  const Granting ask = [&] {
    return services.catalog.space.extend(call.caller->key.id, request,
                                         request.bytes > 0 ? choose_devices(services) : DeviceChoice());
  };
  auto grant = co_await grant_when_there_is_room(call, services, request.bytes, ask, &request.blob);
  respond(call, grant);
}

Task<> commit(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::CommitRequest>(call);
  const ReservedFor reserved = co_await enter_reservation(call, services, request.blob);
  const Fields asked = headers_in(call, std::move(request.headers), reserved.destination.upload_id.empty());
  const Destination& destination = reserved.destination;
  co_await require_write(call, destination, asked);
  std::pair<Encryption, std::string> encryption;
  if (destination.upload_id.empty()) {
    encryption = encryption_of_object(call, asked, reserved.is_encrypted);
  } else if (reserved.is_encrypted && !reserved.is_committed) {
    encryption = co_await encryption_at(call, services, destination, asked);
  }
  Commit written = commit_of(call, services, std::move(request), asked, encryption);
  written.destination = destination;
  if (!destination.upload_id.empty()) written.condition = {};  // An upload's conditions come with its Complete.
  written.condition.append = append_in(call, destination.key, asked, encryption);
  const uint64_t bytes = written.summary.size;
  Fields headers;
  if (written.condition.append) add_object_size(headers, written.condition.append->offset + bytes);
  const Stored stored = co_await services.catalog.space.commit_reservation(call.caller->key.id, std::move(written));
  services.metrics.count_direct_write(std::min(bytes, stored.summary.size));  // A retry's result has no size.
  add_expiry(headers, stored.expiry);
  add_encryption(headers, encryption.first.kind);
  respond(call, protocol::CommitReply{quoted(stored.summary.etag), version_text(stored.version)}, std::move(headers));
}

Task<> reserve_batch(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::ReserveBatchRequest>(call);
  check_name("bucket", request.bucket);
  const auto is_run = [](uint64_t bytes) { return bytes > 0 && bytes <= protocol::kMaxRunBytes; };
  if (request.runs.size() > protocol::kMaxBatchObjects || !std::ranges::all_of(request.runs, is_run)) {
    throw Error(Code::invalid_argument, "A batch has at most 1,000 runs, each of 1 byte to 1 MiB.");
  }
  co_await enter_bucket(call, request.bucket, "PutObject");
  const Reserver reserver = reserver_of(call, request.encrypt_each || call.rules->encrypts, request.encrypts);
  const Granting ask = [&] {
    return services.catalog.space.reserve_batch(reserver, request.runs, choose_devices(services));
  };
  const uint64_t bytes = std::reduce(request.runs.begin(), request.runs.end());
  auto grant = co_await grant_when_there_is_room(call, services, bytes, ask, nullptr);
  respond(call, grant);
}

Task<> commit_batch(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::CommitBatchRequest>(call);
  const ReservationId reservation = request.reservation;
  if (request.objects.empty() || request.objects.size() > protocol::kMaxBatchObjects) {
    throw Error(Code::invalid_argument, "A batch has from 1 to 1,000 objects.");
  }
  const ReservedFor reserved = co_await enter_reservation(call, services, reservation);
  std::vector<Commit> commits = commits_of(call, services, std::move(request), reserved.is_encrypted);
  protocol::CommitBatchReply reply;
  reply.objects.reserve(commits.size());
  uint64_t bytes = 0;
  for (const Commit& commit : commits) {
    reply.objects.push_back({quoted(commit.summary.etag)});
    bytes += commit.summary.size;
  }
  auto committed = services.catalog.space.commit_batch(call.caller->key.id, reservation, std::move(commits));
  const std::vector<VersionId> versions = co_await committed;
  services.metrics.count_direct_write(bytes);
  for (size_t i = 0; i < versions.size(); ++i) reply.objects[i].version_id = version_text(versions[i]);
  respond(call, reply);
}

Task<> release(Call& call, const DirectServices& services) {
  auto request = co_await receive<protocol::ReleaseRequest>(call);
  co_await services.catalog.space.release(call.caller->key.id, std::move(request));
  call.respond({204});
}

}  // namespace crowfly::gateway::api
