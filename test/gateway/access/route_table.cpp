// Prints the gateway's routes, for test/e2e/test_authorisation.py to walk.

#include <array>
#include <iostream>

#include "gateway/s3/routes.h"

int main() {
  constexpr std::array kScopes{"service", "bucket", "object", "crowfly"};
  for (const crowfly::gateway::s3::Route& route : crowfly::gateway::s3::kRoutes) {
    std::cout << route.name << ' ' << route.method << ' ' << kScopes[static_cast<size_t>(route.scope)] << ' '
              << route.selector << '\n';
  }
}
