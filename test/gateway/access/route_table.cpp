// Prints the gateway's routes as JSON, for the tests that walk them.

#include <array>
#include <iostream>
#include <nlohmann/json.hpp>

#include "gateway/api/routing/routes.h"

using namespace crowfly::gateway::api;

// The arguments are names of headers. Each route says what it does with them.
int main(int argc, char** argv) try {
  constexpr std::array kScopes{"service", "bucket", "object", "crowfly"};
  constexpr std::array kTreatments{"ignored", "honoured", "refused"};
  const auto common = [&](const auto& one, bool is_built) {
    return nlohmann::json{{"name", one.name},
                          {"method", one.method},
                          {"scope", kScopes.at(static_cast<size_t>(one.scope))},
                          {"selector", one.selector},
                          {"is_built", is_built}};
  };
  nlohmann::json all;
  for (const Route& route : kRoutes) {
    nlohmann::json& entry = all.emplace_back(common(route, true));
    entry["parameters"] = route.parameters;
    for (const char* header : std::span(argv, argc).subspan(1))
      entry["headers"][header] =
          kTreatments.at(static_cast<size_t>(treatment_of(route.headers, header, route.only_reads())));
  }
  for (const UnbuiltOperation& operation : kUnbuiltOperations) all.push_back(common(operation, false));
  std::cout << all << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
