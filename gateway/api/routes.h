#pragma once

#include <string_view>
#include <vector>

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

enum class Scope { service, bucket, object, crowfly };

// What authorise() asks of a request.
struct Need {
  enum class Kind {
    nothing,
    action,          // On the URL's bucket or object, if it has one.
    action_in_body,  // The body says on what, so the operation asks again. Here it is only that it could be allowed.
    form,            // The operation authenticates it, and then comes back for `action`.
    direct_read,     // The operation asks again, of the bucket that the body names,
    direct_write,    // as here.
    any_key,         // It can reach only what is its own.
    admin,           // Of some tenant. The operation asks of which.
    root,
  };

  Kind kind;
  access::Action action = "GetObject";
  bool is_audited = false;  // Even when it is allowed.
};

// A name that ends in * stands for all that start so.
using Names = std::vector<std::string_view>;

struct Route {
  std::string_view name;
  std::string_view method;
  Scope scope;
  // The query parameter that selects it, if one does. In Scope::crowfly, the path.
  std::string_view selector;
  Task<> (*operation)(Call&);
  Need need;
  Names parameters;
  Names headers;  // Of those that change what a request means.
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
void check_form_of(const Route& route, const Call& call);
void check_headers_of(const Route& route, const Call& call);  // Once it is authorised.

void check_expected_owner(const access::Account& owner, const std::string& name, std::string_view value);
// The same check, for the headers that a direct write's commit carries, and for those that a form's fields stand for.
void check_commit_headers(const Call& call, const Fields& headers);
void check_form_headers(const Call& call);

}  // namespace crowfly::gateway::api
