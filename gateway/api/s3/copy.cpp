#include "gateway/api/authorise.h"
#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/honoured.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kSourceOwnerHeader = "x-amz-source-expected-bucket-owner";

CopyRequest copy_request(Call& call, Destination destination) {
  CopyRequest request;
  request.source = copy_source_in(*call.header("x-amz-copy-source"));
  request.destination = std::move(destination);
  request.source_customer_key = source_customer_key_in(call);
  request.actor = actor_of(call);
  return request;
}

bool replaces(const Call& call, const std::string& header) {
  const std::string_view directive = call.header(header).value_or("COPY");
  if (directive == "COPY" || directive == "REPLACE") return directive == "REPLACE";
  throw invalid_argument(header, directive, header + " must be COPY or REPLACE.");
}

Task<> copy(Call& call, const S3Services& services, CopyRequest request) {
  const bool to_part = !request.destination.upload_id.empty();
  std::optional<VersionId> source_version;
  const auto source = co_await services.directory.bucket(request.source.bucket);
  request.source.bucket = source->name;
  const ObjectName name = request.source;
  const Fields tags = co_await tags_to_judge(call, *source, name);
  const Ask read = on_object("GetObject", name, tags);
  require(call, *source, read);
  if (const auto owner = call.header(kSourceOwnerHeader))
    check_expected_owner(source->owner, kSourceOwnerHeader, *owner);
  std::shared_ptr<void> counted;
  request.check_source = [&, copies_tags = !to_part && !request.tags](const Resolved& resolved) {
    const Fields& its_tags = resolved.object.metadata.tags;
    require(call, *source, on_object("GetObject", name, its_tags));
    if (copies_tags && !its_tags.empty()) {
      require(call, *source, on_object("GetObjectTagging", name, its_tags));
      require(call, *call.rules, {.action = "PutObjectTagging", .key = call.key, .request_tags = &its_tags});
    }
    if (copies_tags)
      require(call, *call.rules,
              {.action = "PutObject", .key = call.key, .request_tags = &its_tags, .creates_object = true});
    counted.reset();
    counted = services.in_flight.admit(*call.rules, resolved.span ? resolved.span->length : 0);
    const auto unmet = check_read_conditions(call.headers, "x-amz-copy-source-", resolved.object.summary);
    if (unmet) throw precondition_failed(*unmet);
    source_version = resolved.bucket.shown(resolved.object.version);
  };
  Stored stored;
  try {
    stored = co_await services.store.copy(std::move(request));
  } catch (const Error& found) {
    if (tells_of_absence(found) && !may_list(call, *source, name.key)) throw denial(call, source.get(), read);
    if (dynamic_cast<const FoundDeleteMarker*>(&found) == nullptr) throw;
    // Without the marker's headers, which would seem to be the destination's.
    if (found.code() == Code::no_such_key) throw Error(found.code(), found.what(), found.details());
    throw Error(Code::invalid_request, "The source of a copy may not refer to a delete marker by version id.");
  }
  const Summary& summary = stored.summary;
  XmlReply reply(to_part ? "CopyPartResult" : "CopyObjectResult");
  reply.add("LastModified", platform::iso_date(seconds_of(summary.modified_at)));
  reply.add("ETag", quoted(summary.etag));
  add_checksum(reply, summary.checksum, !to_part);
  http::Response response = reply.response();
  add_stored(response.headers, stored);
  add_version(response.headers, source_version, "x-amz-copy-source-version-id");
  call.respond(std::move(response));
}

}  // namespace

Task<> copy_object(Call& call, const S3Services& services) {
  CopyRequest request = copy_request(call, {call.bucket, call.key});
  request.condition = write_condition_in(call.headers);
  request.algorithm = algorithm_named_in(call.headers, "x-amz-checksum-algorithm");
  request.lock = lock_in(call.headers);
  request.storage_class = storage_class_in(call.headers);
  std::tie(request.encryption, request.actor.customer_key) = encryption_in(call, call.headers);
  if (replaces(call, "x-amz-metadata-directive")) request.attributes = attributes_in(call.headers);
  if (replaces(call, "x-amz-tagging-directive")) request.tags = tags_in(call.headers);
  const bool changes_something = request.attributes || request.algorithm || request.source.version ||
                                 call.header(kStorageClassHeader) || request.encryption.is_on() ||
                                 !request.source_customer_key.empty();
  if (request.source.bucket == call.bucket && request.source.key == call.key && !changes_something) {
    throw Error(Code::invalid_request,
                "This copy request is illegal because it is trying to copy an object to itself without changing the "
                "object's metadata.");
  }
  return copy(call, services, std::move(request));
}

Task<> upload_part_copy(Call& call, const S3Services& services) {
  CopyRequest request = copy_request(call, upload_of(call));
  request.actor.customer_key = customer_key_in(call, call.headers);
  if (const auto given = call.header("x-amz-copy-source-range")) {
    const auto range = parse_range(*given);
    if (!range || range->kind != Selection::Kind::range || given->ends_with('-')) {
      throw invalid_argument("x-amz-copy-source-range", *given, "The range must be of the form bytes=first-last.");
    }
    request.selection = *range;
  }
  return copy(call, services, std::move(request));
}

}  // namespace crowfly::gateway::api
