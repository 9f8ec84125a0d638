#include "sidecar/s3/local_endpoint.h"

#include <fmt/core.h>

#include <boost/algorithm/string/predicate.hpp>

#include "daemon/log.h"
#include "daemon/settings.h"
#include "http/xml_response.h"
#include "platform/error.h"
#include "platform/random.h"
#include "platform/socket.h"
#include "platform/text.h"
#include "sidecar/s3/direct_get.h"
#include "sidecar/s3/direct_put.h"
#include "sidecar/s3/forward.h"

namespace crowfly::sidecar::s3 {
namespace {

constexpr size_t kMaxThreads = 8;
constexpr size_t kMaxConnections = 1024;
constexpr size_t kMaxTlsConnections = 256;  // Each has four times the buffers.

std::vector<platform::Endpoint> addresses_of(const std::string& host, uint16_t port) try {
  return platform::resolve(host, port, platform::Clock::now() + std::chrono::seconds(2));
} catch (const platform::Error&) {
  return {};
}

// Programs in the same pod are pointed at the sidecar with the variable that the sidecar reads too.
void refuse_loop(const http::Endpoint& listen, const client::Endpoint& gateway) {
  if (gateway.port != listen.port) return;
  for (const platform::Endpoint& own : addresses_of(listen.host, listen.port)) {
    const std::string address = platform::ip_address_of(own);
    const bool is_any = address == "0.0.0.0" || address == "::";
    for (const platform::Endpoint& theirs : addresses_of(gateway.host, gateway.port)) {
      if (platform::ip_address_of(theirs) != address && !(is_any && platform::is_loopback(theirs))) continue;
      throw std::runtime_error(
          fmt::format("the gateway's endpoint, {}, is the sidecar's own. Name the gateway with --endpoint-url, or give "
                      "--listen another port",
                      gateway.url()));
    }
  }
}

http::ServerOptions checked_server_options(const Options& options, const Config& config) {
  const bool uses_tls = !options.tls_certificate_file.empty();
  if (uses_tls == options.tls_key_file.empty())
    throw std::runtime_error("give both of --tls-cert and --tls-key, or neither");
  const auto gateways = client::Endpoint::parse_list(config.endpoint);
  for (const client::Endpoint& gateway : gateways) refuse_loop(options.listen, gateway);
  // The gateway would take such requests for secure, and send decrypted objects over the network in the clear.
  if (gateways.front().tls && !uses_tls &&
      !std::ranges::all_of(addresses_of(options.listen.host, options.listen.port), platform::is_loopback)) {
    throw std::runtime_error(
        fmt::format("the gateway uses HTTPS, and --listen {} would serve it to other hosts over plain HTTP. Give "
                    "--tls-cert and --tls-key, or listen on loopback",
                    options.listen.text()));
  }
  http::ServerOptions server{options.listen, options.tls_certificate_file, options.tls_key_file, options.threads,
                             options.max_connections};
  if (server.threads == 0) server.threads = std::min(daemon::usable_cores(), kMaxThreads);
  if (server.max_connections == 0) server.max_connections = uses_tls ? kMaxTlsConnections : kMaxConnections;
  return server;
}

std::string new_request_id() { return platform::to_hex(platform::random_bytes(8)); }

http::Response response_to(const http::Error& error, const std::string& resource, const std::string& request_id) {
  http::Response response = http::error_response(error, resource, request_id);
  response.headers.emplace_back("x-amz-request-id", request_id);
  return response;
}

bool is_customer_key(const std::pair<std::string, std::string>& field) {
  return !field.second.empty() &&
         (boost::iequals(field.first, "x-amz-server-side-encryption-customer-key") ||
          boost::iequals(field.first, "x-amz-copy-source-server-side-encryption-customer-key"));
}

// Empty if it is malformed, which is for the gateway to say.
http::Target target_of(const http::Request& request) try {
  return http::Target::parse(request.target);
} catch (const http::Error&) {
  return {};
}

}  // namespace

class LocalEndpoint::Handler final : public http::Handler {
 public:
  Handler(const Options& options, const std::vector<std::shared_ptr<client::Context>>& contexts,
          prometheus::Registry& registry)
      : keys_(contexts), services_(*contexts.front(), registry, options.min_direct_write_bytes) {}

  Task<> serve(http::Exchange& exchange) override {
    const auto began = std::chrono::steady_clock::now();
    std::optional<http::Error> failure;
    try {
      co_return co_await dispatch(exchange);
    } catch (const http::Disconnected&) {
      co_return;
    } catch (const http::Error& error) {
      failure = error;
    } catch (const std::exception& error) {
      failure.emplace(http::Code::internal_error, error.what());
    }
    services_.counters.failed.Increment();
    const std::string id = new_request_id(), path = target_of(exchange.request()).path;
    const int status = failure->code().status;
    // The words of a refusal may repeat what the client sent, keys included.
    const bool is_our_fault = status >= 500;
    daemon::log_request({id, exchange.request().method, path, status, std::chrono::steady_clock::now() - began,
                         is_our_fault ? failure->what() : ""},
                        is_our_fault);
    // Otherwise its body is short, and the server cuts the connection.
    if (!exchange.has_started_response()) exchange.respond(response_to(*failure, path, id));
  }

  http::Response refusal(const http::Error& error) override { return response_to(error, "", new_request_id()); }

 private:
  Task<> dispatch(http::Exchange& exchange) {
    const http::Request& request = exchange.request();
    refuse_to_expose_keys(request);
    bool is_served = false;
    if (const std::optional<Caller> caller = keys_.caller_of(request)) {
      exchange.claim_slot(1 + caller->key->number);
      if (request.method == "GET") is_served = co_await get_directly(services_, exchange, *caller);
      if (request.method == "PUT") is_served = co_await put_directly(services_, exchange, *caller);
    }
    if (!is_served) co_await forward(services_, exchange);
  }

  // The gateway would refuse it too, but only once it had crossed the network in the clear.
  void refuse_to_expose_keys(const http::Request& request) const {
    if (services_.gateways.use_tls()) return;
    if (std::ranges::none_of(request.headers, is_customer_key) &&
        std::ranges::none_of(target_of(request).query, is_customer_key))
      return;
    throw http::Error(http::Code::invalid_request,
                      "A customer's key (SSE-C) may be sent only over HTTPS, and the sidecar's gateway uses HTTP.");
  }

  HeldKeys keys_;  // First, since it keeps the contexts.
  Services services_;
};

LocalEndpoint::LocalEndpoint(const Options& options, const std::vector<std::shared_ptr<client::Context>>& contexts,
                             prometheus::Registry& registry)
    : server_(checked_server_options(options, contexts.front()->config)) {
  handler_ = std::make_unique<Handler>(options, contexts, registry);
  server_.start(*handler_);
}

LocalEndpoint::~LocalEndpoint() = default;

}  // namespace crowfly::sidecar::s3
