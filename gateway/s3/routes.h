#pragma once

#include <string_view>
#include <vector>

#include "gateway/s3/call.h"

namespace crowfly::gateway::s3 {

enum class Scope { service, bucket, object, crowfly };

// What lets a request in. A form's operation checks its policy itself.
enum class Proof { signature, form_policy, none };

// A name that ends in * stands for all that start so.
using Names = std::vector<std::string_view>;

struct Route {
  std::string_view name;
  std::string_view method;
  Scope scope;
  // The query parameter that selects it, if one does. In Scope::crowfly, the path.
  std::string_view selector;
  Task<> (*operation)(Call&);
  Names parameters;
  Names headers;  // Of those that change what a request means.
  Proof proof = Proof::signature;
};

extern const std::vector<Route> kRoutes;  // Where several match, the first wins.
extern const Names kCommitHeaders;
extern const Names kFormHeaders;

Scope scope_of(const Call& call);

// Null if there is none, and then no_route() says why.
const Route* find_route(std::string_view method, const Call& call);
Error no_route(std::string_view method, const Call& call);

// Each route lists all that it honours, so a request with anything more is refused rather than half obeyed, or taken
// for another. Throws Error.
void check_route(const Route& route, const Call& call);

// The same check, for the headers that a direct write's commit carries, and for those that a form's fields stand for.
void check_commit_headers(const Fields& headers);
void check_form_headers(const Fields& headers);

}  // namespace crowfly::gateway::s3
