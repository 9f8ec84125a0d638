#include "sdk/client/credentials/server.h"

#include <fmt/core.h>

#include <boost/url/parse.hpp>

namespace crowfly::client::credentials {

Url Url::parse(const std::string& text, std::string_view setting) try {
  const auto parsed = boost::urls::parse_uri(text);
  if (!parsed) throw Error(ErrorKind::invalid_argument, "it is not a URL");
  Url url;
  url.endpoint = Endpoint::parse(std::string(parsed->encoded_origin()));
  url.target = (parsed->encoded_path().empty() ? "/" : "") + std::string(parsed->encoded_target());
  return url;
} catch (const Error&) {
  // The text is not quoted, since its query may be a secret.
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{} is not of the form http://HOST[:PORT][/PATH] or https://HOST[:PORT][/PATH]", setting));
}

std::string ask_server(const Caller& caller, const Config& config, Call call) {
  // The request that happens to refresh early may be renewing a lease, and so must not be kept long.
  constexpr std::chrono::seconds kEarlyRefreshTimeout{2};
  const std::vector<Endpoint> endpoints = Endpoint::parse_list(config.endpoint);
  call.subject = endpoints.front().url();
  call.retry.stop = caller.stop;
  if (caller.has_keys) {
    call.retry.attempts = 1;
    call.retry.stall_timeout = kEarlyRefreshTimeout;
  }
  const std::unique_ptr<Http> http = make_http(endpoints, config);
  return Service(config, endpoints, *http, caller.clock, caller.diagnostics, "sts").call(std::move(call)).body;
}

}  // namespace crowfly::client::credentials
