#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gateway/access/decision.h"
#include "http/auth/authenticate.h"
#include "http/exchange.h"
#include "protocol/data/put_check.h"

namespace crowfly::gateway::api {

struct Authority;
struct Need;

// What a request's URL names.
enum class Scope { service, bucket, object, crowfly };

// One request, parsed and authenticated.
struct Call {
  const Authority& authority;
  http::Exchange& exchange;
  std::string request_id;
  std::string_view operation = "Unknown";  // A literal, for metrics and logs.
  WallTime arrived_at = wall_time();

  BucketName bucket;  // With its id, once it is authorised.
  std::string key;
  Fields query;
  Fields headers;  // One for each name, with those that a presigned URL carries in its query.
  http::Signature signature;
  bool bucket_is_in_host = false;
  Fields reply_headers;  // For whatever the reply turns out to be.
  int status = 0;

  const Need* need = nullptr;                         // Of its route.
  std::shared_ptr<const access::Caller> caller;       // Null if it is not signed.
  std::shared_ptr<const access::BucketAccess> rules;  // Of `bucket`, or of the one that its body names.
  std::optional<uint64_t> access_version;             // AccessCatalog::version(), from before those two.
  bool is_optimistic = false;                         // It was admitted without catch_up(), and is not yet validated.
  bool is_by_old_secret = false;
  std::string audit_detail;
  bool only_reads = false;  // On a route that is audited since it can change something.
  bool is_partly_denied = false;
  protocol::CheckPutReply* checked_put = nullptr;  // If set, a PUT stops short of its body, and describes itself here.

  std::optional<std::string_view> header(std::string_view name) const { return find(headers, name); }
  std::optional<std::string_view> parameter(std::string_view name) const { return find(query, name); }
  std::string text(std::string_view name) const { return std::string(parameter(name).value_or("")); }

  // Throws unless the parameter is absent or empty, or is a number from `least` to `most`.
  std::optional<uint64_t> number(std::string_view name, uint64_t least, uint64_t most) const;

  // It asks for space that it can do without.
  bool declines_to_wait() const { return header("prefer") == "wait=0"; }
  std::string_view method() const { return exchange.request().method; }
  bool is_over_tls() const { return exchange.request().over_tls; }
  engine::Share share() const { return caller ? caller->share : rules->share; }
  const access::Account& owner() const { return rules ? rules->owner : caller->account; }  // Of the bucket, if any.

  // Of `key`, by the scheme, host and style of addressing that the request came with, or came to a proxy with.
  std::string object_url() const;

  void respond(http::Response response, std::optional<uint64_t> length = std::nullopt);
  void start_again();  // Forgets all that its admission found.
};

Scope scope_of(const Call& call);

inline std::string quoted(const std::string& etag) { return '"' + etag + '"'; }
inline platform::Seconds seconds_of(WallTime time) { return std::chrono::floor<std::chrono::seconds>(time); }

// One for each name: HTTP gives a repeated header the meaning of one with a list.
Fields merged(const Fields& headers);

using http::invalid_argument;
using http::not_implemented;
Error bucket_error(const Call& call, Code code, const std::string& message);

// Throws unless it could be an object's key.
void check_key(const std::string& key);

}  // namespace crowfly::gateway::api
