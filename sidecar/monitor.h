#pragma once

#include <prometheus/registry.h>

#include "http/server.h"

namespace crowfly::sidecar {

// Serves /metrics and /_crowfly/health on a port of their own.
class Monitor final : public http::Handler {
 public:
  Monitor(const http::Endpoint& listen, const prometheus::Registry& registry);

  std::string url() const { return server_.url(); }

  Task<> serve(http::Exchange& exchange) override;
  http::Response refusal(const http::Error& error) override;

 private:
  const prometheus::Registry& registry_;
  http::Server server_;
};

}  // namespace crowfly::sidecar
