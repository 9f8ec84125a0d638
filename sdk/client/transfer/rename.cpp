#include "sdk/client/transfer/rename.h"

#include "platform/random.h"
#include "platform/text.h"
#include "protocol/data/rename.h"
#include "sdk/client/direct/protocol.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::client {
namespace {

constexpr size_t kTokenBytes = 16;
// The gateway remembers a token for an hour. After that, a retry could rename a newer object.
constexpr std::chrono::minutes kRetriedFor{30};

}  // namespace

std::vector<CopyResult> rename_objects(Context& context, const RenameRequest& request) {
  check_bucket(request.bucket);
  const size_t count = request.renames.size();
  if (count == 0 || count > protocol::kMaxRenames)
    throw Error(ErrorKind::invalid_argument, "s3://" + request.bucket + ": a call has from 1 to 1,000 renames");
  protocol::RenameRequest message{request.bucket, {}, platform::to_hex(platform::random_bytes(kTokenBytes))};
  for (const Rename& rename : request.renames) {
    check_names(request.bucket, rename.source_key);
    check_names(request.bucket, rename.key);
    Headers& headers =
        message.renames.emplace_back(protocol::RenameRequest::Rename{rename.source_key, rename.key}).headers;
    add_headers(headers, rename.source_conditions, "x-amz-rename-source-");
    add_headers(headers, rename.conditions);
  }
  const Rename& first = request.renames.front();
  const std::string subject = object_url(request.bucket, first.source_key) + " to " + first.key +
                              (count > 1 ? ", and " + std::to_string(count - 1) + " more" : "");
  require_crowfly(context, subject, "a rename", request.stop);

  const RetryOptions retry{.stop = request.stop, .until = context.clock->now() + kRetriedFor};
  const HttpReply reply = post(context.service, "rename", message, subject, retry, Effect::change);
  std::vector<CopyResult> results;
  for (auto& [etag, version_id, source_version_id] : decode_reply<protocol::RenameReply>(reply.body).objects)
    results.push_back({std::move(etag), std::move(version_id), std::move(source_version_id)});
  if (results.size() != count) throw Error(ErrorKind::protocol, subject + ": the reply is about other renames");
  return results;
}

}  // namespace crowfly::client
