// The route by which a proxy learns how the gateway would take a PUT, before it writes the body directly.

#include "gateway/api/json_calls.h"
#include "gateway/api/routing/service.h"

namespace crowfly::gateway::api {
namespace {

// The head of a PUT, as if it had come on the connection of the request that carries it.
class DescribedPut : public http::Exchange {
 public:
  DescribedPut(const http::Request& carrier, const protocol::CheckPutRequest& put)
      : request_{.method = "PUT",
                 .target = put.target,
                 .over_tls = carrier.over_tls,
                 .tls_version = carrier.tls_version,
                 .peer = carrier.peer} {
    for (const auto& [name, value] : put.headers) request_.headers.emplace_back(platform::lower_case(name), value);
    request_.content_length = platform::parse_number(find(request_.headers, "content-length").value_or(""));
  }

  const http::Request& request() const override { return request_; }
  Task<size_t> read(std::span<std::byte>) override { throw std::logic_error("a checked PUT has no body"); }
  void respond(http::Response, std::optional<uint64_t>) override { throw std::logic_error(kNoReply); }
  Task<> write(std::span<const std::byte>) override { throw std::logic_error(kNoReply); }
  bool has_started_response() const override { return false; }

 private:
  static constexpr const char* kNoReply = "a checked PUT has no reply";
  http::Request request_;
};

}  // namespace

Task<> check_put(Call& call, Service& service) {
  const auto request = co_await receive<protocol::CheckPutRequest>(call);
  check_name("target", request.target);
  DescribedPut exchange(call.exchange.request(), request);
  protocol::CheckPutReply reply;
  Call put{call.authority, exchange, call.request_id};
  put.checked_put = &reply;
  co_await service.run_checked_put(put);
  if (put.signature.access_key != call.signature.access_key)
    throw Error(Code::access_denied, "Access Denied: the PUT is not signed by the key that asks about it.");
  reply.headers.insert(put.headers.begin(), put.headers.end());
  reply.headers.erase("authorization");
  reply.headers.erase("x-amz-security-token");
  reply.reply_headers.insert(put.reply_headers.begin(), put.reply_headers.end());
  respond(call, reply);
}

}  // namespace crowfly::gateway::api
