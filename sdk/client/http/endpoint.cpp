#include "sdk/client/http/endpoint.h"

#include <boost/url/parse.hpp>

#include "crowfly/error.h"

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

}  // namespace crowfly::client
