#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "gateway/access/directory.h"
#include "gateway/auth/host_names.h"
#include "gateway/cluster/device_registry.h"
#include "gateway/monitoring/metrics.h"
#include "gateway/store/store.h"
#include "http/auth/authenticate.h"
#include "http/exchange.h"

namespace crowfly::gateway {
class DeviceEvents;
class Enroller;
class Fencer;
class Snapshotter;
struct ClusterHealth;
namespace access {
class AuditLog;
class InFlightQuota;
}  // namespace access
}  // namespace crowfly::gateway

namespace crowfly::gateway::api {

struct Route;

// What operations work with.
struct Services {
  Catalog& catalog;
  Store& store;
  Arenas& arenas;
  engine::Engine& engine;
  Metrics& metrics;
  auth::HostNames& host_names;
  access::Directory& directory;
  access::AuditLog& audit;
  access::InFlightQuota& in_flight;
  std::string region;
  std::chrono::milliseconds lease;
  const DeviceRegistry& registry;
  std::vector<std::string> domains;
  Fencer& fencer;
  const ClusterHealth& health;
  Snapshotter& snapshotter;
  Enroller& enroller;
  DeviceEvents& device_events;
  bool always_encrypts = false;
  bool blocks_public_access = true;  // To new buckets.
  std::function<void(const std::string& database)> on_moved;
};

// One request, parsed and authenticated.
struct Call {
  Services& services;
  http::Exchange& exchange;
  std::string request_id;

  BucketName bucket;  // With its id, once it is authorised.
  std::string key;
  Fields query;
  Fields headers;  // One for each name, with those that a presigned URL carries in its query.
  http::Signature signature;
  bool bucket_is_in_host = false;
  Fields reply_headers;  // For whatever the reply turns out to be.
  int status = 0;

  const Route* route = nullptr;
  std::shared_ptr<const access::Caller> caller;       // Null if it is not signed.
  std::shared_ptr<const access::BucketAccess> rules;  // Of `bucket`, or of the one that its body names.
  std::optional<uint64_t> access_version;             // Catalog::version(), from before those two.
  bool is_on_trust = false;  // It was admitted without catching up, and its lookup will show whether that was right.
  bool is_by_old_secret = false;
  std::string audit_detail;
  bool only_reads = false;  // On a route that is audited since it can change something.
  bool is_partly_denied = false;

  std::optional<std::string_view> header(std::string_view name) const { return find(headers, name); }
  std::optional<std::string_view> parameter(std::string_view name) const { return find(query, name); }
  std::string text(std::string_view name) const { return std::string(parameter(name).value_or("")); }

  // Throws unless the parameter is absent, or a number from `least` to `most`.
  std::optional<uint64_t> number(std::string_view name, uint64_t least, uint64_t most) const;

  // It asks for space that it can do without.
  bool declines_to_wait() const { return header("prefer") == "wait=0"; }
  bool is_over_tls() const { return exchange.request().over_tls; }
  engine::Share share() const { return caller ? caller->share : rules->share; }
  const access::Account& owner() const { return rules ? rules->owner : caller->account; }  // Of the bucket, if any.

  // Of `key`, by the scheme, host and style of addressing that the request came with.
  std::string object_url() const;

  void respond(http::Response response, std::optional<uint64_t> length = std::nullopt);
  void start_again();  // Forgets all that its admission found.
};

// A call that was admitted on trust must begin again.
struct Outdated {};

inline std::string quoted(const std::string& etag) { return '"' + etag + '"'; }
inline platform::Seconds seconds_of(WallTime time) { return std::chrono::floor<std::chrono::seconds>(time); }

// One for each name: HTTP gives a repeated header the meaning of one with a list.
Fields merged(const Fields& headers);

Error invalid_argument(std::string_view name, std::string_view value, const std::string& message);
Error not_implemented(const std::string& what);

// Throws unless it could be an object's key.
void check_key(const std::string& key);

}  // namespace crowfly::gateway::api
