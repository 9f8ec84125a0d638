#include "protocol/data/rename.h"

#include "gateway/api/direct/handlers.h"
#include "gateway/api/honoured.h"
#include "gateway/api/json_calls.h"
#include "gateway/api/renames.h"

namespace crowfly::gateway::api {

Task<> rename_objects(Call& call, const DirectServices& /*services*/) {
  auto request = co_await receive<protocol::RenameRequest>(call);
  check_name("bucket", request.bucket);
  if (request.renames.empty() || request.renames.size() > protocol::kMaxRenames)
    throw Error(Code::invalid_argument, "A request has from 1 to 1,000 renames.");
  co_await enter_bucket(call, request.bucket, "PutObject");
  std::vector<Rename> renames;
  for (auto& [source, key, given] : request.renames) {
    Fields headers = headers_in_body(call, kRenameConditions, std::move(given));
    renames.push_back({std::move(source), std::move(key), std::move(headers)});
  }
  const std::vector<Renamed> results = co_await rename_all(call, std::move(renames), request.token);
  const auto text_of = [](std::optional<VersionId> version) { return version ? to_text(*version) : ""; };
  protocol::RenameReply reply;
  for (const Renamed& result : results)
    reply.objects.push_back({quoted(result.etag), text_of(result.version), text_of(result.source_version)});
  respond(call, reply);
}

}  // namespace crowfly::gateway::api
