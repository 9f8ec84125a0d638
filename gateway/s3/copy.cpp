#include "gateway/s3/attributes.h"
#include "gateway/s3/checksums.h"
#include "gateway/s3/conditions.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

CopyRequest copy_request(const Call& call, Destination destination) {
  const std::string given(*call.header("x-amz-copy-source"));
  const auto malformed = [&given] {
    return invalid_argument("x-amz-copy-source", given, "The copy source must be bucket/key, percent-encoded.");
  };
  const std::string url = given.starts_with('/') ? given : '/' + given;
  http::Target source;
  try {
    source = http::Target::parse(url);
  } catch (const Error&) {
    throw malformed();
  }
  if (find(source.query, "versionId")) throw not_implemented("versions");
  const size_t slash = source.path.find('/', 1);
  if (slash == source.path.npos || slash + 1 == source.path.size() || url.find('?') != url.npos) throw malformed();

  CopyRequest request{source.path.substr(1, slash - 1), source.path.substr(slash + 1)};
  request.destination = std::move(destination);
  request.check_source = [&call](const Resolved& resolved) {
    const auto unmet = check_read_conditions(call.headers, "x-amz-copy-source-", resolved.object.summary);
    if (unmet) throw precondition_failed(*unmet);
  };
  return request;
}

Task<> copy(Call& call, CopyRequest request) {
  const bool to_part = !request.destination.upload_id.empty();
  const Summary summary = co_await call.services.store.copy(std::move(request));
  XmlReply reply(to_part ? "CopyPartResult" : "CopyObjectResult");
  reply.add("LastModified", http::iso_date(seconds_of(summary.modified_at)));
  reply.add("ETag", quoted(summary.etag));
  add_checksum(reply, summary.checksum, !to_part);
  call.respond(reply.response());
}

}  // namespace

Task<> copy_object(Call& call) {
  CopyRequest request = copy_request(call, {call.bucket, call.key});
  request.condition = write_condition_in(call.headers);
  request.algorithm = algorithm_named_in(call.headers, "x-amz-checksum-algorithm");
  const std::string_view directive = call.header("x-amz-metadata-directive").value_or("COPY");
  if (directive == "REPLACE") {
    request.attributes = attributes_in(call.headers);
  } else if (directive != "COPY") {
    throw invalid_argument("x-amz-metadata-directive", directive, "The metadata directive must be COPY or REPLACE.");
  }
  const bool changes_something = request.attributes || request.algorithm || call.header("x-amz-storage-class");
  if (request.source_bucket == call.bucket && request.source_key == call.key && !changes_something) {
    throw Error(Code::invalid_request,
                "This copy request is illegal because it is trying to copy an object to itself without changing the "
                "object's metadata.");
  }
  return copy(call, std::move(request));
}

Task<> upload_part_copy(Call& call) {
  CopyRequest request = copy_request(call, upload_of(call));
  if (const auto given = call.header("x-amz-copy-source-range")) {
    const auto range = parse_range(*given);
    if (!range || range->kind != Selection::Kind::range || given->ends_with('-')) {
      throw invalid_argument("x-amz-copy-source-range", *given, "The range must be of the form bytes=first-last.");
    }
    request.selection = *range;
  }
  return copy(call, std::move(request));
}

}  // namespace crowfly::gateway::s3
