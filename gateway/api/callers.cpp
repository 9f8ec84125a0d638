#include "gateway/api/callers.h"

#include "gateway/api/authority.h"
#include "http/auth/countersignature.h"
#include "protocol/data/messages.h"

namespace crowfly::gateway::api {
namespace {

// `fields` are where the token would be.
Task<> find_caller(Call& call, std::string_view access_key, const Fields& fields) {
  call.access_version = call.authority.catalog.access.version();
  access::Directory& directory = call.authority.directory;
  std::string token(find(fields, "x-amz-security-token").value_or(""));
  auto found = token.empty() ? directory.caller(std::string(access_key))
                             : directory.temporary_caller(std::string(access_key), std::move(token));
  call.caller = co_await std::move(found);
}

bool has_ended(const access::Caller& caller) {
  return caller.temporary && wall_time() >= caller.temporary->session.expires_at;
}

void require_unexpired(const access::Caller& caller) {
  if (has_ended(caller)) {
    throw Error(Code::expired_token,
                "The temporary key expired at " + platform::iso_date(caller.temporary->session.expires_at) + ".");
  }
  if (wall_time() < caller.expires_at) return;
  throw Error(Code::invalid_access_key_id,
              std::string(caller.temporary ? "The key that made this temporary key" : "The access key") +
                  " expired at " + platform::iso_date(caller.expires_at) + ".",
              {{"AWSAccessKeyId", caller.signing_key().id}});
}

// `check` takes a key, and gives the signature.
template <class Check>
void prove(Call& call, const Check& check) {
  static const sigv4::AccessKey kNoKey;
  const access::Caller* caller = call.caller.get();
  try {
    call.signature = check(caller != nullptr ? caller->signing_key() : kNoKey);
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
  co_await find_caller(call, *access_key, call.headers);
  const std::string_view bucket_in_host = call.bucket_is_in_host ? call.bucket : std::string_view();
  prove(call, [&](const sigv4::AccessKey& key) {
    http::Signature signature = http::authenticate(request, target, bucket_in_host, key, platform::now());
    const auto given = signature.presigned ? call.header(http::kCountersignatureHeader) : std::nullopt;
    if (given && platform::same_secret(*given, http::countersign(key.secret, signature)))
      signature.signed_headers.append(";").append(protocol::kLayoutHeader);
    return signature;
  });
}

Task<> identify_form(Call& call, const Fields& fields) {
  co_await find_caller(call, http::claimed_key(fields), fields);
  prove(call, [&](const sigv4::AccessKey& key) { return http::authenticate_form(fields, key); });
}

Task<> identify_sts(Call& call, const http::Target& target, std::string_view body) {
  const http::Request& request = call.exchange.request();
  const auto access_key = http::claimed_key(request, target);
  if (!access_key) throw Error(Code::missing_authentication_token, "The request is not signed.");
  co_await find_caller(call, *access_key, call.headers);
  prove(call, [&](const sigv4::AccessKey& key) {
    return http::authenticate_sts(request, target, body, key, platform::now());
  });
}

bool may_have_expired(const Call& call) {
  return call.caller && (call.is_by_old_secret || wall_time() >= call.caller->expires_at || has_ended(*call.caller));
}

Task<> identify_again(Call& call) {
  call.access_version = call.authority.catalog.access.version();
  if (!call.caller) co_return;
  if (const auto& temporary = call.caller->temporary) {
    auto again = co_await call.authority.directory.temporary_caller(temporary->session.key.id, temporary->token);
    call.caller = std::move(again);
    co_return require_unexpired(*call.caller);
  }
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
