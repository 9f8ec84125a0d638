#include "gateway/api/callers.h"

#include "gateway/api/authority.h"

namespace crowfly::gateway::api {
namespace {

Task<> find_caller(Call& call, std::string_view access_key) {
  call.access_version = call.authority.catalog.access.version();
  call.caller = co_await call.authority.directory.caller(std::string(access_key));
}

void require_unexpired(const access::Caller& caller) {
  if (wall_time() < caller.expires_at) return;
  throw Error(Code::invalid_access_key_id, "The access key expired at " + platform::iso_date(caller.expires_at) + ".",
              {{"AWSAccessKeyId", caller.key.id}});
}

// `check` takes a key, and gives the signature.
template <class Check>
void prove(Call& call, const Check& check) {
  static const sigv4::AccessKey kNoKey;
  const access::Caller* caller = call.caller.get();
  try {
    call.signature = check(caller != nullptr ? caller->key : kNoKey);
  } catch (const Error& error) {
    if (error.code() != Code::signature_does_not_match || caller == nullptr) throw;
    if (caller->old_secret.empty() || wall_time() >= caller->old_until) throw;
    call.signature = check(sigv4::AccessKey{caller->key.id, caller->old_secret});
    call.is_by_old_secret = true;
  }
  if (caller != nullptr) require_unexpired(*caller);
}

}  // namespace

Task<> identify(Call& call, const http::Target& target) {
  const http::Request& request = call.exchange.request();
  const auto access_key = http::claimed_key(request, target);
  if (!access_key) {
    call.access_version = call.authority.catalog.access.version();
    call.signature.payload_hash = call.header("x-amz-content-sha256").value_or(sigv4::kUnsignedPayload);
    if (call.signature.payload_hash.starts_with("STREAMING-AWS4")) {
      throw Error(Code::access_denied, "Access Denied: the body's chunks are signed, but the request is not.");
    }
    co_return;
  }
  co_await find_caller(call, *access_key);
  const std::string_view bucket_in_host = call.bucket_is_in_host ? call.bucket : std::string_view();
  prove(call, [&](const sigv4::AccessKey& key) {
    return http::authenticate(request, target, bucket_in_host, key, platform::now());
  });
}

Task<> identify_form(Call& call, const Fields& fields) {
  co_await find_caller(call, http::claimed_key(fields));
  prove(call, [&](const sigv4::AccessKey& key) { return http::authenticate_form(fields, key); });
}

Task<> identify_again(Call& call) {
  call.access_version = call.authority.catalog.access.version();
  if (!call.caller) co_return;
  auto caller = co_await call.authority.directory.caller(call.caller->key.id);
  if (!caller) throw Error(Code::invalid_access_key_id, "The access key has been deleted.");
  const std::string& secret = call.is_by_old_secret ? call.caller->old_secret : call.caller->key.secret;
  const bool is_old = secret != caller->key.secret;
  if (is_old && (secret != caller->old_secret || wall_time() >= caller->old_until))
    throw Error(Code::signature_does_not_match, "The access key has been given a new secret.");
  call.is_by_old_secret = is_old;
  call.caller = std::move(caller);
  require_unexpired(*call.caller);
}

}  // namespace crowfly::gateway::api
