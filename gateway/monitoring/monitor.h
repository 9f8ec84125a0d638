#pragma once

#include <atomic>
#include <optional>

#include "gateway/monitoring/cluster_health.h"
#include "http/server.h"

namespace crowfly::gateway {

http::Response health_reply();
http::Response readiness_reply(const std::string& unreadiness);

// The metrics port. It serves from the start of the process until the last request has drained, so that a gateway
// which is busy starting or stopping is seen to be alive, and not ready.
class Monitor : public http::Handler {
 public:
  // With no `listen` it does nothing. Throws std::runtime_error.
  Monitor(const std::optional<http::Endpoint>& listen, const Metrics& metrics, http::Certificate* certificate);

  std::string url() const { return server_ ? server_->url() : ""; }

  // While it lives, the gateway has started. Its end is the port's.
  class Watch {
   public:
    Watch(Monitor& monitor, const ClusterHealth& health) : monitor_(monitor) { monitor.health_ = &health; }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { monitor_.server_.reset(); }

   private:
    Monitor& monitor_;
  };
  void note_stopping() { is_stopping_ = true; }

  Task<> serve(http::Exchange& exchange) override;
  http::Response refusal(const Error& error) override;

 private:
  Task<std::string> scrape();
  Task<std::string> unreadiness();

  const Metrics& metrics_;
  http::Certificate* const certificate_;
  std::atomic<const ClusterHealth*> health_ = nullptr;
  std::atomic<bool> is_stopping_ = false;
  std::unique_ptr<http::Server> server_;
};

}  // namespace crowfly::gateway
