#include "sidecar/s3/gateways.h"

#include <openssl/ssl.h>

#include "platform/text.h"
#include "sidecar/s3/blocking.h"

namespace crowfly::sidecar::s3 {
namespace {

constexpr size_t kMaxIdleStreams = 64;
constexpr std::chrono::seconds kMaxIdleTime{15};  // Under the gateway's own limit.
constexpr int kSlowFactor = 15;                   // A copy that must rewrite 5 GiB says nothing meanwhile.
constexpr int kMaxInterimReplies = 8;

}  // namespace

// Clients retry both. The SDK takes only a 500 to mean that the outcome is unknown.
http::Error gateway_failure(const std::string& cause, bool leaves_doubt) {
  if (leaves_doubt) {
    return {http::Code::internal_error,
            "The sidecar lost the gateway (" + cause + "). The change may or may not have been made."};
  }
  return {http::Code::service_unavailable,
          "The sidecar cannot reach the gateway (" + cause + "). Nothing was changed; try again."};
}

Gateways::Gateways(client::Context& context)
    : config_(context.config),
      selector_(client::Endpoint::parse_list(config_.endpoint), *context.clock, context.diagnostics),
      idle_(endpoints().size()) {
  if (!endpoints().front().tls) return;
  trust_ = std::make_unique<client::Trust>(config_.ca_bundle, config_.verify_tls);
  SSL_CTX_set_mode(trust_->get(), SSL_MODE_RELEASE_BUFFERS);
}

std::unique_ptr<client::Stream> Gateways::take_idle(size_t endpoint) {
  const std::lock_guard lock(mutex_);
  for (auto& idle = idle_[endpoint]; !idle.empty();) {
    Idle newest = std::move(idle.back());
    idle.pop_back();
    if (platform::Clock::now() - newest.since < kMaxIdleTime && newest.stream->is_quiet())
      return std::move(newest.stream);
  }
  return nullptr;
}

void Gateways::keep(size_t endpoint, std::unique_ptr<client::Stream> stream) {
  const std::lock_guard lock(mutex_);
  auto& idle = idle_[endpoint];
  if (idle.size() == kMaxIdleStreams) idle.erase(idle.begin());
  idle.push_back({std::move(stream), platform::Clock::now()});
}

Task<std::unique_ptr<client::Stream>> Gateways::connect(size_t endpoint, const std::stop_token& stop) {
  std::unique_ptr<client::Stream> stream;
  // Time in the queue counts, or a gateway that drops packets would keep the last of many requests for minutes.
  const auto deadline = platform::Clock::now() + config_.connect_timeout;
  const auto open = [&] {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - platform::Clock::now());
    if (left.count() <= 0) throw client::HttpFailure(client::HttpFailure::Stage::refused, "connecting timed out");
    stream = std::make_unique<client::Stream>(endpoints()[endpoint], trust_.get(), client::Patience{left, stop});
  };
  auto opened = run_on(connectors_, open);
  co_await opened;
  co_return stream;
}

Task<> Gateways::read_final_head(GatewayExchange& exchange, const Outgoing& request) const {
  for (int interim = 0; interim <= kMaxInterimReplies; ++interim) {
    co_await exchange.read_head(request.is_head, config_.stall_timeout * (request.may_be_slow ? kSlowFactor : 1));
    if (exchange.head.status >= 200) co_return;
  }
  throw client::HttpFailure(client::HttpFailure::Stage::sent, "it sends only interim replies");
}

bool Gateways::note_reply(const GatewayExchange& exchange) {
  const bool is_available = exchange.head.status < 502 || exchange.head.status > 504;
  is_available ? selector_.note_answer(exchange.endpoint) : selector_.note_failure(exchange.endpoint, false);
  return is_available;
}

Task<> Gateways::read_head(GatewayExchange& exchange, const Outgoing& request) try {
  co_await read_final_head(exchange, request);
  note_reply(exchange);
} catch (const client::HttpFailure&) {
  if (exchange.has_timed_out()) selector_.note_failure(exchange.endpoint, true);
  throw;
}

Task<std::unique_ptr<GatewayExchange>> Gateways::start(const Outgoing& request) {
  using Rest = Outgoing::Rest;
  std::vector<bool> untried(endpoints().size(), true);
  const auto has_untried = [&untried] { return std::ranges::count(untried, true) > 0; };
  std::string causes;
  for (bool may_reuse = true; has_untried();) {
    if (request.stop.stop_requested()) throw http::Disconnected("the connection was cut");
    const size_t endpoint = selector_.choose(untried);
    std::unique_ptr<client::Stream> stream = may_reuse ? take_idle(endpoint) : nullptr;
    const bool is_reused = stream != nullptr;
    std::unique_ptr<GatewayExchange> exchange;
    bool leaves_doubt = false;
    try {
      if (!stream) stream = co_await connect(endpoint, request.stop);
      exchange =
          std::make_unique<GatewayExchange>(std::move(stream), client::Patience{config_.stall_timeout, request.stop},
                                            std::bind_front(&Gateways::keep, this, endpoint));
      exchange->endpoint = endpoint;
      const std::string text = request.render(endpoints()[endpoint]);
      co_await exchange->send(platform::bytes_of(text));
      if (request.rest == Rest::body) co_return exchange;
      exchange->end_request();
      leaves_doubt = request.rest == Rest::none && !request.only_reads;
      if (request.rest == Rest::none) {
        co_await read_final_head(*exchange, request);
      } else {
        co_await exchange->read_head(request.is_head, config_.stall_timeout);
        exchange->resume_request();
      }
      if (note_reply(*exchange)) co_return exchange;
      untried[endpoint] = false;
      if (leaves_doubt || !has_untried()) co_return exchange;
    } catch (const client::HttpFailure& failure) {
      const bool was_slow = exchange && exchange->has_timed_out();
      const std::string cause = endpoints()[endpoint].url() + ": " + failure.what();
      if (!request.stop.stop_requested() && (was_slow || !is_reused)) selector_.note_failure(endpoint, was_slow);
      if (leaves_doubt) throw gateway_failure(cause, true);
      may_reuse = false;
      if (is_reused && !was_slow) continue;  // The gateway may only have closed an idle connection.
      untried[endpoint] = false;
      causes.append(causes.empty() ? "" : "; ").append(cause);
    }
  }
  throw gateway_failure(causes, false);
}

}  // namespace crowfly::sidecar::s3
