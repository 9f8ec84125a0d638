// Whether a request may do what it asks. Refusals are thrown as Error.
#pragma once

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

// Learns of what other gateways have changed: keys, policies and devices. Requires a shared catalog.
Task<> catch_up(Services& services);

// Every request passes through this before its operation, as its route's Need says. It sets the call's rules.
Task<> authorise(Call& call);
// The same again, if anything has changed since. For after a wait that the client could have drawn out.
Task<> confirm(Call& call);

Actor actor_of(Call& call);  // It confirms before it commits.

// One action on a bucket, or on one of its keys.
struct Ask {
  access::Action action;
  std::string_view key{};
  std::optional<VersionId> version{};
  const Fields* headers = nullptr;  // Those of the write, if they are not the call's.
  const Fields* listing = nullptr;  // Its parameters, if it is one.
  const Fields* existing_tags = nullptr;
  const Fields* request_tags = nullptr;  // If they are not in the headers.
};

// Any thread may call it, while the call waits.
bool may(const Call& call, const access::BucketAccess& bucket, const Ask& ask);
bool may_list(const Call& call, const access::BucketAccess& bucket, std::string_view key);
void require(Call& call, const access::BucketAccess& bucket, const Ask& ask);
void require_not_denied(Call& call, const Ask& ask);  // For an action that needs no Allow of its own.
// With all that its headers ask for besides: tags and locks.
void require_write(Call& call, std::string_view key, const Fields& headers);
// A part is judged by the encryption and tags of its upload, since its own request does not have those.
Task<> require_write(Call& call, Destination destination, Fields headers);
// The object's, if a policy asks about them. Otherwise, or if it is not there, none.
Task<Fields> tags_to_judge(Call& call, const access::BucketAccess& bucket, ObjectName name);

// Sets the call's rules to those of a bucket that its body names, in which it could do the action on some key.
Task<> enter_bucket(Call& call, BucketName name, access::Action action);
void require_manager_of(Call& call, const std::string& tenant);

// The feed number to give with layouts. If a policy may have changed since they were authorised, one that is not
// renewed.
uint64_t feed_for(const Call& call, uint64_t feed);

Error denial(Call& call, const access::BucketAccess* bucket, const Ask& ask);
// Whether an error tells that a key or version is not there, which is for those who may list it.
bool tells_of_absence(const Error& error);

}  // namespace crowfly::gateway::api
