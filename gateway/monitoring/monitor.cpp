#include "gateway/monitoring/monitor.h"

#include <fmt/core.h>

#include "gateway/monitoring/cluster_health.h"
#include "http/certificate.h"

namespace crowfly::gateway {
namespace {

http::Response plain(int status, std::string text) {
  return {status, {{"Content-Type", "text/plain"}}, std::move(text)};
}

}  // namespace

http::Response health_reply() { return plain(200, "ok\n"); }

http::Response readiness_reply(const std::string& unreadiness) {
  return unreadiness.empty() ? plain(200, "ready\n") : plain(503, "not ready: " + unreadiness + '\n');
}

Monitor::Monitor(const std::optional<http::Endpoint>& listen, const Metrics& metrics, http::Certificate* certificate)
    : metrics_(metrics), certificate_(certificate) {
  if (!listen) return;
  server_ = std::make_unique<http::Server>(http::ServerOptions{.listen = *listen, .max_connections = 32});
  server_->start(*this);
}

Task<std::string> Monitor::unreadiness() {
  const ClusterHealth* health = health_;
  if (health == nullptr) co_return "starting";
  if (is_stopping_) co_return "stopping";
  co_return co_await health->unreadiness();
}

Task<std::string> Monitor::scrape() {
  const std::string why_not = co_await unreadiness();
  std::string text = metrics_.text() + fmt::format(
                                           "# HELP crowfly_gateway_ready Whether it is ready for requests.\n"
                                           "# TYPE crowfly_gateway_ready gauge\ncrowfly_gateway_ready {:d}\n",
                                           why_not.empty());
  const ClusterHealth* health = health_;
  if (health == nullptr) co_return text;
  try {
    const ClusterStatus status = co_await health->cached_status();
    co_return text + gauges_of(status, certificate_ != nullptr ? std::optional(certificate_->expiry()) : std::nullopt);
  } catch (const Error&) {
    co_return text;  // The counters matter most when the catalog fails.
  }
}

Task<> Monitor::serve(http::Exchange& exchange) {
  const std::string& target = exchange.request().target;
  const std::string path = target.substr(0, target.find('?'));
  if (path == "/metrics") {
    std::string text = co_await scrape();
    exchange.respond({200, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, std::move(text)});
  } else if (path == "/_crowfly/health") {
    exchange.respond(health_reply());
  } else if (path == "/_crowfly/ready") {
    const std::string why_not = co_await unreadiness();
    exchange.respond(readiness_reply(why_not));
  } else {
    exchange.respond(plain(404, "This port serves /metrics, /_crowfly/health and /_crowfly/ready.\n"));
  }
}

http::Response Monitor::refusal(const Error& error) {
  return plain(error.code() == Code::slow_down ? 503 : 400, error.what());
}

}  // namespace crowfly::gateway
