#pragma once

#include <memory>
#include <string>
#include <vector>

#include "http/server.h"

namespace prometheus {
class Registry;
}

namespace crowfly::client {
struct Context;
}

namespace crowfly::sidecar::s3 {

struct Options {
  http::Endpoint listen{"127.0.0.1", 9100};
  std::string tls_certificate_file;  // Empty for plain HTTP.
  std::string tls_key_file;
  size_t threads = 0;                         // 0 for one on each core, up to 8.
  size_t max_connections = 0;                 // 0 for as many as the memory budget allows.
  uint64_t min_direct_write_bytes = 1 << 20;  // At least 1.
};

// An S3 endpoint that moves objects' bytes directly for the keys that it holds, and forwards all else to the gateway.
class LocalEndpoint {
 public:
  // Starts to serve. The contexts are of one cluster, and there is at least one. Throws std::runtime_error.
  LocalEndpoint(const Options& options, const std::vector<std::shared_ptr<client::Context>>& contexts,
                prometheus::Registry& registry);
  ~LocalEndpoint();  // Gives the requests in progress 30 s to end.

  std::string url() const { return server_.url(); }

 private:
  class Handler;

  std::unique_ptr<Handler> handler_;
  http::Server server_;
};

}  // namespace crowfly::sidecar::s3
