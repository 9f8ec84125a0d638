#include "gateway/api/authorise.h"

#include "gateway/api/authority.h"
#include "gateway/api/callers.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/request_facts.h"

namespace crowfly::gateway::api {
namespace {

using access::Action;
using access::BucketAccess;
using access::Fact;
using Kind = Need::Kind;

Action action_of(const Ask& ask) { return ask.version ? ask.action.on_a_version() : ask.action; }

std::string resource_of(const Call& call, const BucketAccess* bucket, const Ask& ask) {
  const std::string& name = bucket != nullptr ? bucket->name : call.bucket;
  if (name.empty()) return "*";
  return ask.key.empty() ? name : std::string(name).append("/").append(ask.key);
}

// A policy can tell a temporary key from its parent, and must not thereby give it more. So both must pass.
template <class Passes>
bool passes_with_parent(const Call& call, const BucketAccess* bucket, const Ask& ask, const Passes& passes) {
  const auto as = [&](const access::Caller* caller) {
    const auto facts = [&](const Fact& fact) { return fact_of(call, caller, bucket, ask, fact); };
    return passes(caller, std::cref(facts));
  };
  return as(call.caller.get()) && (!call.caller || !call.caller->temporary || as(call.caller->temporary->parent.get()));
}

bool is_allowed(const Call& call, const BucketAccess* bucket, const Ask& ask) {
  const bool has_policy = (call.caller && call.caller->has_policy()) || (bucket != nullptr && bucket->policy);
  const std::string resource = has_policy ? resource_of(call, bucket, ask) : "";
  return passes_with_parent(call, bucket, ask, [&](const access::Caller* caller, const access::Facts& facts) {
    return access::allows(caller, bucket, has_policy ? action_of(ask) : ask.action, resource, facts);
  });
}

void require_allowed(Call& call, const BucketAccess* bucket, const Ask& ask) {
  if (!is_allowed(call, bucket, ask)) throw denial(call, bucket, ask);
}

Error not_signed() {
  return {Code::access_denied, "Access Denied: the request is not signed, and no policy allows that."};
}

Error lacks(Call& call, const std::string& what) {
  call.audit_detail = "needs " + what + (call.audit_detail.empty() ? "" : ": ") + call.audit_detail;
  return {Code::access_denied, "Access Denied: this needs " + what + "."};
}

void require_of_key(Call& call, Kind kind) {
  if (!call.caller) throw not_signed();
  const access::Caller& caller = *call.caller;
  if (caller.temporary && (kind == Kind::lasting_key || kind == Kind::admin || kind == Kind::root))
    throw lacks(call, "a lasting key, since a temporary one has no admin rights");
  if (kind == Kind::direct_read && caller.direct < protocol::DirectAccess::read)
    throw lacks(call, "a key with direct access");
  if (kind == Kind::direct_write && caller.direct < protocol::DirectAccess::write)
    throw lacks(call, "a key with direct access to write");
  if (kind == Kind::admin && caller.role < access::Role::admin) throw lacks(call, "an admin's key");
  if (kind == Kind::root && caller.role < access::Role::root) throw lacks(call, "the root key");
}

void authorise_outside_buckets(Call& call, Action action) {
  if (!call.caller) throw not_signed();
  require_allowed(call, nullptr, {action});
  if (action != Action("CreateBucket") || !flag_in(call.headers, "x-amz-bucket-object-lock-enabled")) return;
  require_allowed(call, nullptr, {"PutBucketObjectLockConfiguration"});
  require_allowed(call, nullptr, {"PutBucketVersioning"});
}

void authorise_on_bucket(Call& call, Action action) {
  const bool lists =
      call.method() == "GET" && (action == Action("ListBucket") || action == Action("ListBucketVersions") ||
                                 action == Action("ListBucketMultipartUploads"));
  require(call, *call.rules, {.action = action, .listing = lists ? &call.query : nullptr});
}

void authorise_on_object(Call& call, Action action, std::optional<VersionId> version, const Fields& tags,
                         const Lock* lock = nullptr) {
  Ask ask{.action = action, .key = call.key, .version = version, .existing_tags = &tags, .lock = lock};
  require(call, *call.rules, ask);
  if (!bypasses_governance(call.headers)) return;
  ask.action = "BypassGovernanceRetention";
  require(call, *call.rules, ask);
}

void require_possible(Call& call, Action action) {
  const access::Caller* caller = call.caller.get();
  if (could_allow(caller, *call.rules, action) || could_allow(caller, *call.rules, action.on_a_version())) return;
  throw denial(call, call.rules.get(),
               {action, call.key.empty() || scope_of(call) == Scope::crowfly ? "*" : call.key.c_str()});
}

bool judges_by_upload(const Call& call) {
  constexpr std::array kKinds{Fact::Kind::write_header,   Fact::Kind::request_tag, Fact::Kind::request_tag_keys,
                              Fact::Kind::creates_object, Fact::Kind::lock_mode,   Fact::Kind::lock_until,
                              Fact::Kind::lock_days_left, Fact::Kind::legal_hold};
  return std::ranges::any_of(kKinds, [&](Fact::Kind kind) { return asks_about(call.caller.get(), *call.rules, kind); });
}

// Makes a write's headers say what it will really store.
void describe(Fields& headers, const Metadata& metadata) {
  std::erase_if(headers, [](const auto& header) { return header.first.starts_with(kEncryptionHeader); });
  set_storage_class(headers, storage_class_of(metadata.attributes));
  add_encryption(headers, metadata.encryption.kind);
}

}  // namespace

Task<> authorise(Call& call) {
  const Need& need = *call.need;
  if (need.kind == Kind::nothing) co_return;
  if (call.authority.catalog.has_damaged_rights() && (!call.caller || call.caller->role < access::Role::root)) {
    throw Error(Code::service_unavailable,
                "Only the root key is served, because the catalog's keys or policies are damaged.");
  }
  const Scope scope = scope_of(call);
  if (scope == Scope::crowfly || need.kind == Kind::sts) co_return require_of_key(call, need.kind);
  if (scope == Scope::service || need.action == Action("CreateBucket"))
    co_return authorise_outside_buckets(call, need.action);
  try {
    call.rules = co_await call.authority.directory.bucket(call.bucket);
  } catch (const Error& error) {
    if (!call.caller && error.code() == Code::no_such_bucket) throw not_signed();
    throw;
  }
  call.bucket = call.rules->name;
  if (need.kind == Kind::action_in_body) co_return require_possible(call, need.action);
  if (scope == Scope::bucket) co_return authorise_on_bucket(call, need.action);
  if (need.action == Action("PutObject")) {
    if (!call.parameter("uploadId")) co_return require_write(call, call.key, call.headers);
    Destination part{call.bucket, call.key, call.text("uploadId")};
    co_return co_await require_write(call, std::move(part), call.headers);
  }
  const std::optional<VersionId> version = object_named(call).version;
  Fields tags;
  if (asks_about(call.caller.get(), *call.rules, Fact::Kind::existing_tag)) {
    ObjectName name{call.bucket, call.key, version};
    tags = co_await tags_to_judge(call, *call.rules, std::move(name));
  }
  authorise_on_object(call, need.action, version, tags);
}

// A damaged catalog may be unable to list its devices, and reads and status must outlast that.
Task<> catch_up(const Authority& authority) {
  co_await authority.catalog.access.refresh();
  if (authority.device_events.is_caught_up() || !authority.catalog.damage().empty()) co_return;
  co_await authority.device_events.catch_up();
}

bool is_current(const Call& call) {
  return call.access_version && call.access_version == call.authority.catalog.access.version();
}

Task<> confirm(Call& call) {
  co_await catch_up(call.authority);
  if (is_current(call) && !may_have_expired(call)) co_return;
  co_await identify_again(call);
  co_await authorise(call);
}

void validate_admission(Call& call) {
  if (!std::exchange(call.is_optimistic, false)) return;
  if (!is_current(call) || !call.authority.device_events.is_caught_up()) throw Outdated();
}

bool may(const Call& call, const BucketAccess& bucket, const Ask& ask) { return is_allowed(call, &bucket, ask); }

bool may_list(const Call& call, const BucketAccess& bucket, std::string_view key) {
  const Fields listing{{"prefix", std::string(key)}};
  return may(call, bucket, {.action = "ListBucket", .listing = &listing});
}

void require(Call& call, const BucketAccess& bucket, const Ask& ask) { require_allowed(call, &bucket, ask); }

void require_not_denied(Call& call, const Ask& ask) {
  const BucketAccess* bucket = call.rules.get();
  const auto is_not_denied = [&](const access::Caller* caller, const access::Facts& facts) {
    return !access::denies(caller, *bucket, action_of(ask), resource_of(call, bucket, ask), facts);
  };
  if (!passes_with_parent(call, bucket, ask, is_not_denied)) throw denial(call, bucket, ask);
}

void require_may_assume_role(Call& call) {
  const Ask nothing{"GetObject"};
  const auto facts = [&](const Fact& fact) { return fact_of(call, call.caller.get(), nullptr, nothing, fact); };
  if (call.caller->policy && call.caller->policy->denies_assume_role(std::cref(facts)))
    throw lacks(call, "a key whose policy does not deny sts:AssumeRole");
}

void require_write(Call& call, std::string_view key, const Fields& headers) {
  const auto require_too = [&](Action action) {
    require(call, *call.rules,
            {.action = action, .key = key, .headers = &headers, .creates_object = !call.parameter("uploads")});
  };
  require_too("PutObject");
  if (!find(headers, "x-amz-tagging").value_or("").empty()) require_too("PutObjectTagging");
  if (find(headers, "x-amz-object-lock-mode")) require_too("PutObjectRetention");
  if (find(headers, "x-amz-object-lock-legal-hold")) require_too("PutObjectLegalHold");
}

Task<> require_write(Call& call, Destination destination, Fields headers) {
  if (destination.upload_id.empty() || !judges_by_upload(call)) co_return require_write(call, destination.key, headers);
  Metadata metadata;
  bool is_found = false;
  try {
    PartList found = co_await call.authority.catalog.objects.list_parts(destination, 0, 0);
    metadata = std::move(found.upload.metadata);
    is_found = true;
  } catch (const Error& error) {
    if (error.code() != Code::no_such_upload) throw;
  }
  // A Complete that is sent again finds no upload, but its object.
  if (!is_found && call.method() == "POST") {
    try {
      const ObjectName name{destination.bucket, destination.key};
      Resolved made = co_await look_up(call.authority.catalog.objects, name);
      if (made.object.upload_id == destination.upload_id) metadata = std::move(made.object.metadata);
    } catch (const Error& error) {
      if (!tells_of_absence(error)) throw;
    }
  }
  describe(headers, metadata);
  const Ask ask{.action = "PutObject",
                .key = destination.key,
                .headers = &headers,
                .request_tags = &metadata.tags,
                .lock = &metadata.lock,
                .creates_object = call.method() == "POST" && scope_of(call) == Scope::object};
  require(call, *call.rules, ask);
}

void require_copy(Call& call, std::string_view source, std::string_view key, const Metadata& kept, Fields headers) {
  const Fields none;
  Ask read{.action = "GetObject", .key = source, .headers = &none, .existing_tags = &kept.tags};
  describe(headers, kept);
  Ask write{.action = "PutObject", .key = key, .headers = &headers, .request_tags = &kept.tags, .creates_object = true};
  require(call, *call.rules, read);
  require(call, *call.rules, write);
  if (kept.tags.empty()) return;
  read.action = "GetObjectTagging";
  write.action = "PutObjectTagging";
  require(call, *call.rules, read);
  require(call, *call.rules, write);
}

Task<> require_lock(Call& call, Lock lock) {
  const ObjectName name = object_named(call);
  const Fields tags = co_await tags_to_judge(call, *call.rules, name);
  authorise_on_object(call, call.need->action, name.version, tags, &lock);
}

Task<Fields> tags_to_judge(Call& call, const BucketAccess& bucket, ObjectName name) {
  if (!asks_about(call.caller.get(), bucket, Fact::Kind::existing_tag)) co_return Fields();
  try {
    Resolved found = co_await look_up(call.authority.catalog.objects, std::move(name));
    co_return std::move(found.object.metadata.tags);
  } catch (const Error& error) {
    if (!tells_of_absence(error)) throw;
  }
  co_return Fields();
}

Task<> enter_bucket(Call& call, BucketName name, Action action) {
  call.rules = co_await call.authority.directory.bucket(std::move(name));
  require_possible(call, action);
}

void require_manager_of(Call& call, const std::string& tenant) {
  if (!manages(*call.caller, tenant)) throw lacks(call, "the key of an admin over that tenant");
}

uint64_t feed_for(const Call& call, uint64_t feed) {
  if (is_current(call)) return feed;
  return std::min(feed, std::max(call.caller->policy_feed, call.rules->policy_feed));
}

Error denial(Call& call, const BucketAccess* bucket, const Ask& ask) {
  call.audit_detail = "s3:" + std::string(action_of(ask).name()) + " on " + std::string(access::kArnPrefix) +
                      resource_of(call, bucket, ask);
  if (!call.caller) return not_signed();
  return {Code::access_denied,
          "Access Denied: this key is not allowed " + call.audit_detail + ".",
          {{"Action", "s3:" + std::string(action_of(ask).name())}}};
}

bool tells_of_absence(const Error& error) {
  return error.code() == Code::no_such_key || error.code() == Code::no_such_version ||
         dynamic_cast<const FoundDeleteMarker*>(&error) != nullptr;
}

}  // namespace crowfly::gateway::api
