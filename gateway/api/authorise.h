// Whether a request may do what it asks. Refusals are thrown as Error.
#pragma once

#include "gateway/api/call.h"

namespace crowfly::gateway::api {

// What authorise() asks of a request.
struct Need {
  enum class Kind {
    nothing,
    action,          // On the URL's bucket or object, if it has one.
    action_in_body,  // The body says on what, so the operation asks again. Here it is only that it could be allowed.
    form,            // The operation authenticates it, and then comes back for `action`.
    direct_read,     // The operation asks again, of the bucket that the body names,
    direct_write,    // as here.
    any_key,         // It can reach only what is its own, or else the operation asks again.
    lasting_key,     // Likewise, and not a temporary one.
    sts,             // The operation authenticates it.
    admin,           // Of some tenant. The operation asks of which.
    root,
  };

  Kind kind;
  access::Action action = "GetObject";
  bool is_audited = false;  // Even when it is allowed.
  // The operation's own lookup shows whether keys or policies have changed, so it need not catch_up() first.
  bool may_be_optimistic = false;
};

// Learns of all changes to keys, policies and devices that any gateway has committed.
Task<> catch_up(const Authority& authority);
bool is_current(const Call& call);  // No key or policy is known to have changed since it was judged.

// Every request passes through this before its operation, as its route's Need says. It sets the call's rules.
Task<> authorise(Call& call);
// The same again, if anything has changed since. For after a wait that the client could have drawn out.
Task<> confirm(Call& call);

// An optimistic call must validate its admission after its lookup, and before it answers. This throws Outdated if the
// call must begin again.
struct Outdated {};
void validate_admission(Call& call);

// One action on a bucket, or on one of its keys.
struct Ask {
  access::Action action;
  std::string_view key{};
  std::optional<VersionId> version{};
  const Fields* headers = nullptr;  // Those of the write, if they are not the call's.
  const Fields* listing = nullptr;  // Its parameters, if it is one.
  const Fields* existing_tags = nullptr;
  const Fields* request_tags = nullptr;  // If they are not in the headers,
  const Lock* lock = nullptr;            // and likewise.
  std::optional<bool> creates_object{};  // If it is a write.
};

// On an object that has those tags. It points into both.
inline Ask on_object(access::Action action, const ObjectName& name, const Fields& tags) {
  return {.action = action, .key = name.key, .version = name.version, .existing_tags = &tags};
}

// Any thread may call it, while the call waits.
bool may(const Call& call, const access::BucketAccess& bucket, const Ask& ask);
bool may_list(const Call& call, const access::BucketAccess& bucket, std::string_view key);
void require(Call& call, const access::BucketAccess& bucket, const Ask& ask);
void require_not_denied(Call& call, const Ask& ask);  // For an action that needs no Allow of its own.
void require_may_assume_role(Call& call);             // Likewise.
// With all that its headers ask for besides: tags and locks.
void require_write(Call& call, std::string_view key, const Fields& headers);
// A part is judged by the encryption and tags of its upload, since its own request does not have those.
Task<> require_write(Call& call, Destination destination, Fields headers);
// What a copy of the whole object from `source` to `key` would need, as a rename or an append makes one. It is judged
// by the tags, encryption and storage class that the object keeps, and otherwise by `headers`. Any thread may call it,
// while the call waits.
void require_copy(Call& call, std::string_view source, std::string_view key, const Metadata& kept, Fields headers);
// For PutObjectRetention and PutObjectLegalHold, once the body has said what the lock is to be.
Task<> require_lock(Call& call, Lock lock);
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
