#include "sdk/client/http/endpoint.h"

#include <algorithm>
#include <boost/url/parse.hpp>

#include "crowfly/error.h"
#include "platform/text.h"

namespace crowfly::client {
namespace {

// Boost 1.81 wraps some ports of over 65535 around.
bool has_valid_port(const boost::urls::url_view& url) {
  return !url.has_port() || (url.port_number() != 0 && std::to_string(url.port_number()) == url.port());
}

}  // namespace

Endpoint Endpoint::parse(const std::string& url) {
  if (url.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "no endpoint is configured: set AWS_ENDPOINT_URL to the gateway's address, such as "
                "http://127.0.0.1:9000");
  }
  using boost::urls::scheme;
  const auto parsed = boost::urls::parse_uri(url);
  if (parsed && parsed->has_userinfo()) {
    throw Error(ErrorKind::invalid_argument, "the endpoint must not hold a user name or password");
  }
  if (!parsed || (parsed->scheme_id() != scheme::http && parsed->scheme_id() != scheme::https) ||
      parsed->encoded_host().empty() || !has_valid_port(*parsed) ||
      (!parsed->encoded_path().empty() && parsed->encoded_path() != "/") || parsed->has_query() ||
      parsed->has_fragment()) {
    throw Error(ErrorKind::invalid_argument,
                "the endpoint " + url + " is not of the form http://HOST[:PORT] or https://HOST[:PORT]");
  }
  Endpoint endpoint;
  endpoint.tls = parsed->scheme_id() == scheme::https;
  endpoint.host = parsed->host_address();
  const uint16_t usual_port = endpoint.tls ? 443 : 80;
  endpoint.port = parsed->has_port() ? parsed->port_number() : usual_port;
  endpoint.authority = std::string(parsed->encoded_host());
  if (endpoint.port != usual_port) endpoint.authority += ':' + std::to_string(endpoint.port);
  return endpoint;
}

std::vector<Endpoint> Endpoint::parse_list(const std::string& urls) {
  if (urls.find(',') == std::string::npos) return {parse(urls)};
  std::vector<Endpoint> endpoints;
  for (size_t start = 0; start <= urls.size();) {
    const size_t end = std::min(urls.find(',', start), urls.size());
    const std::string url(platform::trimmed(std::string_view(urls).substr(start, end - start)));
    if (url.empty()) {
      throw Error(ErrorKind::invalid_argument, "the list of endpoints has an empty entry: remove the spare comma");
    }
    Endpoint endpoint = parse(url);
    // What may be sent, such as a customer's key, must not depend on which gateway is up.
    if (!endpoints.empty() && endpoint.tls != endpoints.front().tls) {
      throw Error(ErrorKind::invalid_argument, "the endpoints " + endpoints.front().url() + " and " + endpoint.url() +
                                                   " mix http and https: use one scheme for all");
    }
    if (std::ranges::find(endpoints, endpoint) == endpoints.end()) endpoints.push_back(std::move(endpoint));
    start = end + 1;
  }
  return endpoints;
}

}  // namespace crowfly::client
