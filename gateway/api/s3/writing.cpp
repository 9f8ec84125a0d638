#include "gateway/api/appends.h"
#include "gateway/api/authorise.h"
#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"

namespace crowfly::gateway::api {
namespace {

// A body that is this small, and already on its way, costs less to take than a look at the catalog first.
constexpr uint64_t kMaxUncheckedBytes = 64 << 10;

class RequestBody : public Source {
 public:
  RequestBody(Payload& payload, Metrics& metrics) : payload_(payload), metrics_(metrics) {}

  uint64_t size() const override { return *payload_.size(); }
  Task<Summary> finish() override { return payload_.summarise(); }
  Task<> fill(std::span<std::byte> buffer) override {
    while (!buffer.empty()) {
      const size_t bytes = co_await payload_.read(buffer);
      metrics_.count_payload_in(bytes);
      buffer = buffer.subspan(bytes);
    }
  }

 private:
  Payload& payload_;
  Metrics& metrics_;
};

Task<> receive(Call& call, const S3Services& services, Destination destination, Metadata metadata) {
  const bool is_part = !destination.upload_id.empty();
  WriteCondition condition = write_condition_in(call.headers);
  Actor actor = actor_of(call);
  std::optional<layout::Algorithm> joinable;
  if (is_part) {
    actor.customer_key = customer_key_in(call, call.headers);
  } else if (call.header(kWriteOffsetHeader)) {
    const AppendRules rules = co_await append_rules(call, call.key, call.headers);
    condition.append = append_in(call, call.key, call.headers, rules.encryption);
    std::tie(metadata.encryption, actor.customer_key) = rules.encryption;
    joinable = rules.crc;
  } else {
    std::tie(metadata.encryption, actor.customer_key) = encryption_in(call, call.headers);
  }
  Payload payload(call);
  if (!payload.size()) throw Error(Code::missing_content_length, "You must provide the Content-Length HTTP header.");
  const uint64_t size = *payload.size();
  if (size > kMaxUploadBytes) {
    throw Error(Code::entity_too_large, "One PUT or part is at most 5 GiB; use a multipart upload.",
                {{"ProposedSize", std::to_string(size)}, {"MaxSizeAllowed", std::to_string(kMaxUploadBytes)}});
  }
  if (metadata.lock.is_set() && !payload.has_checksum() && !call.header("content-md5")) {
    throw Error(Code::invalid_request, "A PUT with Object Lock parameters needs Content-MD5 or x-amz-checksum-*.");
  }
  std::optional<layout::Algorithm> required;
  if (is_part || size > kMaxUncheckedBytes || call.exchange.request().expects_continue || call.checked_put != nullptr) {
    const PartRules rules = co_await services.objects.check_write(destination, condition, metadata.lock, size);
    required = rules.algorithm;
    if (is_part) metadata.encryption = rules.encryption;
    if (is_part) require_customer_key(rules.encryption, actor.customer_key);
  }
  const std::shared_ptr<void> counted = services.in_flight.admit(*call.rules, size > kMaxUncheckedBytes ? size : 0);
  if (joinable && !payload.has_checksum()) required = joinable;
  payload.compute_for_storage(required);
  if (call.checked_put != nullptr) {
    const std::string& bucket = destination.bucket;
    *call.checked_put = {bucket, destination.key, destination.upload_id, destination.part_number};
    if (required) call.checked_put->checksum_algorithm = name(*required);
    co_return;
  }

  services.store.arenas.shortages().expect(call.rules->pool, call.rules->scheme, actor.claimant, size);
  RequestBody body(payload, services.metrics);
  const Stored stored =
      co_await services.store.put(std::move(destination), body, std::move(metadata), condition, std::move(actor));
  http::Response response{200, {{"ETag", quoted(stored.summary.etag)}}};
  add_stored(response.headers, stored);
  if (condition.append) {
    add_object_size(response.headers, stored.summary.size);
  } else if (!is_part || required || payload.has_checksum()) {
    // Some clients list a part with any checksum that they are given, so a part reports only one that was asked for.
    add_checksum(response.headers, stored.summary.checksum, !is_part);
  }
  call.respond(std::move(response));
}

}  // namespace

Actor actor_of(Call& call) {
  return {call.share(), "", [&call] { return confirm(call); }, std::pair(call.rules->pool, call.rules->scheme),
          call.rules->claimant()};
}

Task<> put_object(Call& call, const S3Services& services) {
  return receive(call, services, {call.bucket, call.key}, metadata_in(call.headers));
}

Task<> upload_part(Call& call, const S3Services& services) { return receive(call, services, upload_of(call), {}); }

}  // namespace crowfly::gateway::api
