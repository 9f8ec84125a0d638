#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "gateway/api/admin/handlers.h"
#include "gateway/api/authorise.h"
#include "gateway/api/direct/handlers.h"
#include "gateway/api/honoured.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/sts/handlers.h"

namespace crowfly::gateway::api {

class Service;
// For a request that carries another.
using NestingHandler = Task<>(Call& call, Service& service);
NestingHandler check_put;

struct Route {
  using Handler = std::variant<S3Handler*, DirectHandler*, AdminHandler*, StsHandler*, NestingHandler*>;

  std::string_view name;
  std::string_view method;
  Scope scope;
  // The query parameter that selects it, if one does. In Scope::crowfly, the path.
  std::string_view selector;
  Handler handler;
  Need need;
  Names parameters;  // All that it honours.
  HeaderRules headers;

  bool only_reads() const { return method == "GET" || method == "HEAD"; }
};

struct UnbuiltOperation {
  std::string_view name;
  std::string_view method;
  Scope scope;
  std::string_view selector;
  std::string_view second_selector{};  // If it takes two to tell it from another.
};

// Where several match, the first wins.
extern const std::vector<Route> kRoutes;
extern const std::vector<UnbuiltOperation> kUnbuiltOperations;

// Null if there is none, and then no_route() says why. It sets the call's operation, if that has a name.
const Route* find_route(Call& call);
Error no_route(const Call& call);

// Refuses a URL or a kind of signature that the route does not take. Throws Error.
void check_form_of(const Route& route, const Call& call);

}  // namespace crowfly::gateway::api
