#pragma once

#include <atomic>

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

// Takes each request through parsing, authentication and routing to its operation, and turns what that throws into a
// reply.
class Service : public http::Handler {
 public:
  explicit Service(Services services);

  Task<> serve(http::Exchange& exchange) override;
  http::Response refusal(const Error& error) override;

 private:
  std::string new_request_id();

  Services services_;
  std::atomic<uint64_t> next_request_id_;
};

}  // namespace crowfly::gateway::api
