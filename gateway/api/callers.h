// Finding out whose a request is. Refusals are thrown as Error.
#pragma once

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

// These set its signature, and its caller if it is signed. That is set for a wrong signature too, for the audit log.
Task<> identify(Call& call, const http::Target& target);
Task<> identify_form(Call& call, const Fields& fields);
Task<> identify_sts(Call& call, const http::Target& target, std::string_view body);
Task<> identify_again(Call& call);  // Since its key may have changed.
bool may_have_expired(const Call& call);

}  // namespace crowfly::gateway::api
