// Prints the gateway's routes, for test/e2e/test_authorisation.py to walk.

#include <array>
#include <iostream>

#include "gateway/api/routing/routes.h"

int main() {
  constexpr std::array kScopes{"service", "bucket", "object", "crowfly"};
  for (const crowfly::gateway::api::Route& route : crowfly::gateway::api::kRoutes) {
    std::cout << route.name << ' ' << route.method << ' ' << kScopes[static_cast<size_t>(route.scope)] << ' '
              << route.selector << '\n';
  }
}
