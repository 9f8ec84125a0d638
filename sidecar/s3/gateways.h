#pragma once

#include "sdk/client/context.h"
#include "sidecar/s3/gateway_exchange.h"

namespace crowfly::sidecar::s3 {

// How a request goes to a gateway.
struct Outgoing {
  enum class Rest { none, body, body_after_continue };

  std::function<std::string(const client::Endpoint&)> render;  // Its head, and any body that is not to follow.
  Rest rest = Rest::none;
  bool only_reads = true;
  bool is_head = false;
  bool may_be_slow = false;
  std::stop_token stop;
};

// What a client is told. If it was sent whole, a change may have been made.
http::Error gateway_failure(const std::string& cause, bool leaves_doubt);

// The connections to the gateways, for network threads.
class Gateways {
 public:
  explicit Gateways(client::Context& context);  // It takes only the settings, the clock and the log.

  const std::vector<client::Endpoint>& endpoints() const { return selector_.endpoints(); }
  bool use_tls() const { return trust_ != nullptr; }

  // Tries each gateway for as long as that is safe. Unless the body is to follow at once, it also reads the reply's
  // head, or the 100 Continue that a body waits for. Throws http::Error.
  Task<std::unique_ptr<GatewayExchange>> start(const Outgoing& request);
  // Of the reply to a request whose body is being sent. Throws client::HttpFailure.
  Task<> read_head(GatewayExchange& exchange, const Outgoing& request);

 private:
  struct Idle {
    std::unique_ptr<client::Stream> stream;
    platform::Clock::time_point since;
  };

  Task<> read_final_head(GatewayExchange& exchange, const Outgoing& request) const;
  bool note_reply(const GatewayExchange& exchange);  // False if another gateway might do better.
  std::unique_ptr<client::Stream> take_idle(size_t endpoint);
  void keep(size_t endpoint, std::unique_ptr<client::Stream> stream);
  Task<std::unique_ptr<client::Stream>> connect(size_t endpoint, const std::stop_token& stop);

  const Config& config_;
  client::EndpointSelector selector_;
  std::unique_ptr<client::Trust> trust_;
  std::mutex mutex_;
  std::vector<std::vector<Idle>> idle_;
  client::TaskPool connectors_;
};

}  // namespace crowfly::sidecar::s3
