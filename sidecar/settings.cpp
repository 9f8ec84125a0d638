#include "sidecar/settings.h"

#include <unistd.h>

#include "daemon/settings.h"
#include "platform/path.h"
#include "platform/quantities.h"

namespace crowfly::sidecar {
namespace {

using daemon::count;
using daemon::duration;
using daemon::Shape;
using platform::expand_path;
using std::chrono::milliseconds;

constexpr uint64_t kLeastCacheBytes = 16 << 20;

uint64_t cache_memory(const std::string& text) {
  const uint64_t bytes = platform::parse_size(text);
  if (bytes > 0 && bytes < (1 << 20)) throw std::invalid_argument("give 0, or at least 1MiB with a unit, as in 16GiB");
  if (bytes > static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)) {
    throw std::invalid_argument("this machine has less memory than that");
  }
  return bytes;
}

http::Endpoint peer_at(std::string_view text) {
  const bool has_port = !text.ends_with(']') && text.find(':') != std::string_view::npos;
  return http::Endpoint::parse(std::string(text) + (has_port ? "" : ":0"));
}

void check_together(const SharingOptions& sharing) {
  const auto require = [](bool holds, const char* otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
  };
  const CacheOptions& cache = sharing.cache;
  require(!cache.disk_bytes || !cache.folder.empty(), "--cache-dir-size needs --cache-dir");
  require(cache.folder.empty() || cache.memory_bytes >= kLeastCacheBytes,
          "--cache-dir is filled from memory, so it needs a --cache-memory of at least 16MiB");
  require(sharing.peers.empty() || sharing.peer_listen,
          "--peer needs --peer-listen, where the peers reach this sidecar");
}

std::vector<daemon::Setting> describe(Settings& to) {
  using Text = const std::string&;
  return {
      {"endpoint-url", "URL", "The gateway, or several as URL,URL (CROWFLY_ENDPOINTS or AWS_ENDPOINT_URL).",
       [&](Text text) { to.client.endpoint = text; }},
      {"profile", "NAME",
       "A profile of ~/.aws whose key it holds; repeat it for each. Mounts use the first (the usual key).",
       [&](Text text) { to.profiles.push_back(text); }, Shape::list},
      {"region", "NAME", "The region to sign for (the profile's, or us-east-1).",
       [&](Text text) { to.client.region = text; }},
      {"ca-bundle", "FILE", "The authorities to trust for an HTTPS gateway (the system's).",
       [&](Text text) { to.client.ca_bundle = expand_path(text); }},
      {"listen", "HOST:PORT", "Where to serve S3, or off (127.0.0.1:9100, if that is free).",
       [&](Text text) {
         to.serves_s3 = text == "off" ? Wish::no : Wish::yes;
         if (text != "off") to.s3.listen = http::Endpoint::parse(text);
       }},
      {"tls-cert", "FILE", "Serve S3 over HTTPS, with this certificate chain.",
       [&](Text text) { to.s3.tls_certificate_file = expand_path(text); }},
      {"tls-key", "FILE", "The certificate's private key.", [&](Text text) { to.s3.tls_key_file = expand_path(text); }},
      {"threads", "N", "Network threads for S3 (one for each core, up to 8).",
       [&](Text text) { to.s3.threads = count(text, 256); }},
      {"max-connections", "N", "S3 clients' connections at once (1024, or 256 with HTTPS).",
       [&](Text text) { to.s3.max_connections = count(text, 1'000'000); }},
      {"min-direct-write", "SIZE", "The smallest PUT or part that is written directly (1MiB).",
       [&](Text text) { to.s3.min_direct_write_bytes = std::max<uint64_t>(1, platform::parse_size(text)); }},
      {"cache-memory", "SIZE", "The size of the cache in memory; 0 for none (1GiB).",
       [&](Text text) { to.sharing.cache.memory_bytes = cache_memory(text); }},
      {"cache-dir", "DIR", "Also cache on the local drive that has this folder (none).",
       [&](Text text) { to.sharing.cache.folder = expand_path(text); }},
      {"cache-dir-size", "SIZE", "The size of the cache in that folder (as before, or half of the free space).",
       [&](Text text) {
         to.sharing.cache.disk_bytes = platform::parse_size(text);
         if (to.sharing.cache.disk_bytes < kLeastCacheBytes) throw std::invalid_argument("it must be at least 16MiB");
       }},
      {"socket", "PATH", "The Unix socket by which the SDK uses the cache, or off (a name that the SDK looks for).",
       [&](Text text) {
         to.sharing.socket =
             text.empty() || text == client::kNoSocket ? text : std::filesystem::absolute(expand_path(text)).string();
       }},
      {"socket-allow-other", "", "Let the node's other users use the socket, each under a key of their own.",
       [&](Text text) { to.sharing.admits_other_users = daemon::is_set(text); }, Shape::flag},
      {"peer-listen", "HOST:PORT", "Where to serve the cache to other nodes' sidecars (nowhere).",
       [&](Text text) { to.sharing.peer_listen = http::Endpoint::parse(text); }},
      {"peer", "HOST[:PORT]",
       "Another sidecar, or a DNS name for many; repeat it for each. The port is --peer-listen's.",
       [&](Text text) {
         for (const std::string_view one : platform::split_list(text, ',')) to.sharing.peers.push_back(peer_at(one));
       },
       Shape::list},
      {"mount", "s3://BUCKET[/PREFIX]=FOLDER", "Shows a bucket as a folder; repeat it for each.",
       [&](Text text) {
         mount::MountPoint& point = to.mounts.points.emplace_back(mount::MountPoint::parse(text));
         point.folder = expand_path(point.folder.string());
       },
       Shape::list},
      {"mount-read-only", "", "Refuses changes through the mounts.",
       [&](Text text) { to.mounts.read_only = daemon::is_set(text); }, Shape::flag},
      {"mount-allow-other", "", "Lets every user of the machine use the mounts, with the rights of the key.",
       [&](Text text) { to.mounts.allow_other = daemon::is_set(text); }, Shape::flag},
      {"mount-timeout", "TIME", "How long a call on a mount may make no progress before it fails (2min).",
       [&](Text text) { to.mounts.timeout = duration(text, milliseconds(1000)); }},
      {"spool-dir", "FOLDER", "Where mounts keep files that are not written in order (/var/tmp).",
       [&](Text text) { to.mounts.spool_folder = expand_path(text); }},
      {"spool-size", "SIZE", "The most that they keep there (16GiB).",
       [&](Text text) { to.mounts.spool_bytes = platform::parse_size(text); }},
      {"metrics-listen", "HOST:PORT", "Where to serve Prometheus's /metrics (nowhere).",
       [&](Text text) { to.metrics_listen = http::Endpoint::parse(text); }},
      {"host-nqn", "NQN", "This node's name, for targets with allow lists; node for /etc/nvme/hostnqn's (random).",
       [&](Text text) { to.client.host_nqn = text; }},
      {"engine-threads", "N", "For each key, the threads that move and verify bytes (2).",
       [&](Text text) { to.client.engine_threads = count(text, 256); }},
      {"device-timeout", "TIME", "How long an NVMe command may take before its connection is given up (30s).",
       [&](Text text) { to.client.device_timeout = duration(text, milliseconds(100)); }},
      {"restart-wait", "TIME", "How long calls wait for a gateway that refuses connections (60s).",
       [&](Text text) { to.client.restart_wait = duration(text, milliseconds(0)); }},
  };
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  Settings settings;
  const daemon::Program program{
      .name = "crowfly-sidecar",
      .purpose = "Gives a node's programs the direct path: a local S3 endpoint, mounts, and a shared cache.",
      .variable_prefix = "CROWFLY_SIDECAR_",
      .footer =
          "Defaults are in brackets. Each flag has a variable, such as CROWFLY_SIDECAR_LISTEN; a flag wins over its\n"
          "variable, and that over the config file. It finds the gateway and its key as the crowfly command does."};
  if (!daemon::apply_settings(program, describe(settings), settings.log, argc, argv)) return std::nullopt;
  check_together(settings.sharing);
  if (settings.s3.tls_certificate_file.empty() != settings.s3.tls_key_file.empty()) {
    throw std::runtime_error("give both of --tls-cert and --tls-key, or neither");
  }
  settings.sharing.threads = settings.client.engine_threads;
  // Peers read a chunk once between them, so parity that is read around a busy device is read as well, not instead.
  if (settings.sharing.peer_listen) settings.client.hedge_after = std::chrono::seconds(1);
  if (settings.profiles.empty()) settings.profiles.emplace_back();
  return settings;
}

}  // namespace crowfly::sidecar
