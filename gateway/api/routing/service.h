#pragma once

#include <atomic>
#include <tuple>

#include "gateway/api/authority.h"
#include "gateway/api/routing/routes.h"
#include "gateway/recovery/term_lease.h"

namespace crowfly::gateway::api {

// Takes each request through parsing, authentication and routing to its handler, and turns what that throws into a
// reply.
class Service : public http::Handler {
 public:
  struct Options {
    Authority authority;
    access::AuditLog& audit;
    Metrics& metrics;
    const ClusterHealth& health;
    TermLease& term_lease;
    Shortages& shortages;
    std::vector<std::string> domains;
  };

  // A new family of routes adds its services here, and its type of handler to Route::Handler.
  using Families = std::tuple<S3Services, DirectServices, AdminServices, StsServices>;

  Service(Options options, Families families);

  Task<> serve(http::Exchange& exchange) override;
  http::Response refusal(const Error& error) override;
  // Takes a PUT as far as its body. Throws what would refuse it.
  Task<> run_checked_put(Call& call);

 private:
  Task<const Route*> choose_route(Call& call);
  Task<> run(Call& call, const http::Target& target, const Route* route);
  Task<> admit_and_handle(Call& call, const http::Target& target, const Route* route);
  Task<> handle(Call& call, const Route& route);
  std::string new_request_id();

  const Options options_;
  const Families families_;
  std::atomic<uint64_t> next_request_id_;
};

}  // namespace crowfly::gateway::api
