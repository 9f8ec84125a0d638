#include "gateway/settings.h"

#include <boost/algorithm/string.hpp>

#include "daemon/settings.h"
#include "http/domains.h"
#include "platform/path.h"
#include "platform/quantities.h"
#include "platform/text.h"
#include "sdk/fabric/host_nqn.h"

namespace crowfly::gateway {
namespace {

using daemon::count;
using daemon::duration;
using daemon::is_set;
using daemon::Setting;
using daemon::Shape;
using platform::expand_path;
using std::chrono::milliseconds;

constexpr std::chrono::days kYear{365};

milliseconds interval(const std::string& text) { return duration(text, milliseconds(0), kYear); }

fabric::Address target_at(const std::string& url) {
  constexpr std::string_view kFile = "file://";
  if (!url.starts_with(kFile) || url.find_first_of("~$") == url.npos) return fabric::Address::parse_target(url);
  // A URL's path must start with a slash, and cannot hold braces.
  std::string path = url.substr(kFile.size());
  const bool lacks_slash = path.starts_with('~') || path.starts_with('$');
  boost::replace_all(path, "{", "%7B");
  boost::replace_all(path, "}", "%7D");
  fabric::Address address = fabric::Address::parse_target((lacks_slash ? "file:///" : "file://") + path);
  address.file = expand_path(address.file.substr(lacks_slash ? 1 : 0));
  if (!address.file.starts_with('/')) throw std::invalid_argument(address.file + " is not an absolute path");
  return address;
}

std::vector<Setting> describe(Settings& to) {
  using Text = const std::string&;
  constexpr milliseconds kLeastTimeout{100};
  return {
      {"data", "DIR", "The folder for the catalog, the root key and the embedded device. Required.",
       [&](Text text) { to.data = expand_path(text); }},
      {"catalog", "URL",
       "Keep the catalog in PostgreSQL, which gateways can share: postgresql://USER@HOST/DATABASE (SQLite, in DIR).",
       [&](Text text) { to.catalog = DatabaseUrl{text}; }},
      {"listen", "HOST:PORT", "Where to serve S3 (127.0.0.1:9000). Port 0 picks a free one.",
       [&](Text text) { to.server.listen = http::Endpoint::parse(text); }},
      {"metrics-listen", "HOST:PORT", "Where to serve Prometheus's /metrics (nowhere).",
       [&](Text text) { to.metrics_listen = http::Endpoint::parse(text); }},
      {"target", "URL",
       "A path to a device; repeat it for each. nvme+rdma://HOST:PORT/NQN/NSID, nvme+tcp://... or file:///PATH. "
       "With only HOST:PORT, all that discovery finds there.",
       [&](Text text) { to.targets.push_back(target_at(text)); }, Shape::list},
      {"overwrite-devices", "", "Label targets that hold other data, which destroys it.",
       [&](Text text) { to.overwrite_devices = is_set(text); }, Shape::flag},
      {"abandon-device", "N", "Start without this device, which is gone for good, and rebuild what it held.",
       [&](Text text) { to.abandoned_devices.insert(static_cast<layout::DeviceId>(count(text, UINT32_MAX))); },
       Shape::list},
      {"trust-flush", "JBOF", "This JBOF's target honours Flush, or its drives have no volatile write cache.",
       [&](Text text) { to.trusted_jbofs.flush.emplace(text); }, Shape::list},
      {"trust-address", "JBOF", "No address of this JBOF can move to another head.",
       [&](Text text) { to.trusted_jbofs.address.emplace(text); }, Shape::list},
      {"redundancy", "SETTING", "auto, none, copies:N, ec:K+M, or survive:N for so many JBOFs (auto).",
       [&](Text text) { to.redundancy = layout::Redundancy::parse(text); }},
      {"repair-after", "TIME", "How long a device may be down before what it held is rebuilt (10m).",
       [&](Text text) { to.repair.grace = interval(text); }},
      {"repair-rate", "SIZE", "The most that repair, draining and scrubbing read in a second (no limit).",
       [&](Text text) {
         to.repair.bytes_per_second = platform::parse_rate(text);
         if (to.repair.bytes_per_second < (1 << 20)) throw std::invalid_argument("it must be at least 1MiB");
       }},
      {"repair-priority", "PRIORITY",
       "The share of busy devices that repair gets beside tenants: high, medium, low or 1 to 64 (low).",
       [&](Text text) { to.repair.priority = protocol::parse_priority(text); }},
      {"scrub-every", "TIME", "How often to read and verify all that is stored; 0 for never (30d).",
       [&](Text text) { to.repair.scrub_every = interval(text); }},
      {"deallocate", "true|false", "Tell devices which blocks are no longer used (true).",
       [&](Text text) { to.deallocates = is_set(text); }},
      {"snapshot-every", "TIME",
       "Also take a snapshot of the catalog this often; 0 for no timer (5m if there is no journal).",
       [&](Text text) { to.snapshot_every = interval(text); }},
      {"master-key-file", "FILE",
       "The key of secrets, encrypted objects and backups, which the first start makes (DIR/master-key).",
       [&](Text text) { to.master_key_file = expand_path(text); }},
      {"old-master-key-file", "FILE", "Rotate the master key: from this one, to that of --master-key-file.",
       [&](Text text) { to.old_master_key_file = expand_path(text); }},
      {"always-encrypt", "", "Encrypt every new object, whatever its bucket says.",
       [&](Text text) { to.always_encrypts = is_set(text); }, Shape::flag},
      {"block-public-access", "true|false", "Give each new bucket a public access block, as AWS does (true).",
       [&](Text text) { to.blocks_public_access = is_set(text); }},
      {"audit-log", "FILE", "Where to record admins' changes, and denials (DIR/audit.log).",
       [&](Text text) { to.audit_log = expand_path(text); }},
      {"replace-master-key", "", "Start although the master key is missing, or is another.",
       [&](Text text) { to.replace_master_key = is_set(text); }, Shape::flag},
      {"restore", "pool|FILE", "First make the lost catalog again, from the pool or from a backup.",
       [&](Text text) {
         if (text.empty()) throw std::invalid_argument("give pool, or a file");
         to.restore = text == "pool" ? "" : expand_path(text);
       }},
      {"accept-loss", "", "Start or restore with a catalog that the journal cannot bring up to date.",
       [&](Text text) { to.accepts_loss = is_set(text); }, Shape::flag},
      {"sole-catalog", "", "Serve with too few devices to check that no other copy of the catalog is newer or in use.",
       [&](Text text) { to.is_sole_catalog = is_set(text); }, Shape::flag},
      {"host-nqn", "NQN", "The gateway's name, for targets with allow lists; node for /etc/nvme/hostnqn's (random).",
       [&](Text text) { to.host_nqn = fabric::host_nqn_for(text); }},
      {"embedded-size", "SIZE",
       "The embedded device's size when it is first made (90% of the free space in DIR, up to 8TiB).",
       [&](Text text) {
         to.embedded_bytes = platform::parse_size(text);
         if (*to.embedded_bytes < (4 << 20)) throw std::invalid_argument("it must be at least 4MiB");
       }},
      {"embedded-listen", "HOST:PORT", "Where clients reach the embedded device and file targets (127.0.0.1:0).",
       [&](Text text) {
         to.embedded_listen = http::Endpoint::parse(text);
         if (to.embedded_listen.host == "0.0.0.0" || to.embedded_listen.host == "::") {
           throw std::invalid_argument("clients are told this address, so give one that they can connect to");
         }
       }},
      {"tls-cert", "FILE", "Serve HTTPS with this PEM certificate chain.",
       [&](Text text) { to.server.tls_certificate_file = expand_path(text); }},
      {"tls-key", "FILE", "The certificate's PEM key.", [&](Text text) { to.server.tls_key_file = expand_path(text); }},
      {"domain", "NAME", "Serve each bucket at BUCKET.NAME too; repeat it for each name (none).",
       [&](Text text) { to.domains.push_back(http::parse_domain(text)); }, Shape::list},
      {"region", "NAME", "The region that buckets report (us-east-1).", [&](Text text) { to.region = text; }},
      {"lease", "TIME", "How long a layout or reservation is good for, and so how long freed space waits (30s).",
       [&](Text text) { to.lease = duration(text, std::chrono::seconds(1)); }},
      {"threads", "N", "Network threads (one for each core, up to 16).",
       [&](Text text) { to.server.threads = count(text, 256); }},
      {"max-connections", "N", "Past this, slow or greedy clients give way, or new ones get 503 SlowDown (1024).",
       [&](Text text) { to.server.max_connections = count(text, 1'000'000); }},
      {"idle-timeout", "TIME", "Close a connection that has no request for this long (60s).",
       [&, kLeastTimeout](Text text) { to.server.idle_timeout = duration(text, kLeastTimeout); }},
      {"stall-timeout", "TIME", "How long a request's head may take, and a body may fall behind 1 KiB a second (20s).",
       [&, kLeastTimeout](Text text) { to.server.stall_timeout = duration(text, kLeastTimeout); }},
      {"drain-timeout", "TIME", "How long requests in progress have to finish after SIGTERM (30s).",
       [&](Text text) { to.server.drain_timeout = duration(text, milliseconds(0)); }},
      {"device-timeout", "TIME", "How long an NVMe command may take before its connection is given up (30s).",
       [&, kLeastTimeout](Text text) { to.device_timeout = duration(text, kLeastTimeout); }},
      {"hedge-after", "TIME",
       "The least that a read waits for a device before it tries another copy, or parity; 0 for never (50ms).",
       [&](Text text) { to.hedge_after = interval(text); }},
  };
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  Settings settings;
  settings.server.threads = std::min<size_t>(daemon::usable_cores(), 16);
  const daemon::Program program{
      .name = "crowfly-gateway",
      .purpose = "Serves S3, and keeps objects as block extents on NVMe-oF targets.",
      .variable_prefix = "CROWFLY_",
      .footer =
          "Defaults are in brackets. Each flag has a variable, such as CROWFLY_METRICS_LISTEN; a flag wins over its\n"
          "variable, and that over the config file. With no --target, objects go in a sparse file in DIR.\n"
          "The root key is CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY, or else is made in DIR/root-key."};
  if (!daemon::apply_settings(program, describe(settings), settings.log, argc, argv)) return std::nullopt;
  if (settings.data.empty()) throw std::runtime_error("give --data DIR, the folder to keep the catalog in; see --help");
  if (settings.master_key_file.empty()) settings.master_key_file = settings.data / "master-key";
  if (settings.server.tls_certificate_file.empty() != settings.server.tls_key_file.empty()) {
    throw std::runtime_error("give both of --tls-cert and --tls-key, or neither");
  }
  return settings;
}

}  // namespace crowfly::gateway
