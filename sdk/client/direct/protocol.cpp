#include "sdk/client/direct/protocol.h"

namespace crowfly::client {

HttpReply post_json(Service& service, std::string_view route, const std::string& json, const std::string& subject,
                    const RetryOptions& retry, Effect effect, Headers headers) {
  Call call{.method = "POST", .path = std::string(protocol::kRoutePrefix).append(route), .subject = subject};
  call.headers = std::move(headers);
  call.headers["content-type"] = "application/json";
  call.body = platform::bytes_of(json);
  call.effect = effect;
  call.retry = retry;
  return service.call(std::move(call));
}

bool lacks_direct_access(const Error& error) {
  return error.code() == "AccessDenied" &&
         (error.reply() == nullptr || error.reply()->body.find("<Action>") == std::string::npos);
}

std::string get_route(Service& service, std::string_view route, const RetryOptions& retry, Credentials* signed_with) {
  Call call{
      .method = "GET", .path = std::string(protocol::kRoutePrefix).append(route), .subject = service.endpoint().url()};
  call.retry = retry;
  call.signed_with = signed_with;
  HttpReply reply = service.ask(call);
  const std::string& url = call.subject;
  // A proxy may put its own name in Server, so a reply of the right shape counts too.
  const bool is_crowfly = reply.header("server") == "Crowfly" || (reply.ok() && reply.body.starts_with('{') &&
                                                                  reply.body.find("\"cluster\"") != std::string::npos);
  if (!is_crowfly)
    throw FallbackNeeded(FallbackNeeded::Reason::not_crowfly, url + " does not answer as a Crowfly gateway");
  if (reply.ok()) return std::move(reply.body);
  const Error error = refusal(url, reply);
  if (error.code() == "AccessDenied") throw FallbackNeeded(FallbackNeeded::Reason::no_permission, error.what());
  throw Error(error);
}

}  // namespace crowfly::client
