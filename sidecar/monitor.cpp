#include "sidecar/monitor.h"

#include <prometheus/text_serializer.h>

namespace crowfly::sidecar {
namespace {

http::Response plain(int status, std::string text) {
  return {status, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, std::move(text)};
}

}  // namespace

Monitor::Monitor(const http::Endpoint& listen, const prometheus::Registry& registry)
    : registry_(registry), server_({.listen = listen, .max_connections = 32}) {
  server_.start(*this);
}

Task<> Monitor::serve(http::Exchange& exchange) {
  const std::string& target = exchange.request().target;
  const std::string path = target.substr(0, target.find('?'));
  if (path == "/metrics") {
    exchange.respond(plain(200, prometheus::TextSerializer().Serialize(registry_.Collect())));
  } else if (path == "/_crowfly/health") {
    exchange.respond(plain(200, "ok\n"));
  } else {
    exchange.respond(plain(404, "This port serves /metrics and /_crowfly/health.\n"));
  }
  co_return;
}

http::Response Monitor::refusal(const http::Error& error) { return plain(400, error.what()); }

}  // namespace crowfly::sidecar
