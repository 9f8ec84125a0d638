#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace crowfly {

// How an object's bytes travel.
enum class Path {
  automatic,  // Direct where that works and pays; otherwise plain S3, counted in Client::stats().
  direct,     // NVMe commands between this process and the devices. Needing plain S3 is an error.
  gateway,    // Plain S3.
};

// What a read by key promises. A Reader is a snapshot either way.
enum class Consistency {
  strong,  // As S3: it sees every write that ended before it began.
  cached,  // It may miss other clients' writes of the last lease, and mostly needs no request.
};

enum class LogLevel { debug, info, warning };

struct Credentials {
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string origin{};  // Where they came from, such as a file. Only error messages use it.
};

struct Config {
  // Reads CROWFLY_ENDPOINTS, the AWS_* variables and the shared credentials and config files, and finds the keys that
  // boto3 would (see docs/using/credentials.md). It uses no network and runs no program: for keys that have to be
  // fetched, such as a role's, it sets `credentials_provider`. It leaves empty what it does not find. A `profile` named
  // here outranks AWS_PROFILE and the keys in the environment. Throws Error if a file is unreadable or malformed, or
  // the profile is in neither. A fault in the settings for keys or the endpoint is thrown by Client's constructor
  // instead, unless you have set your own.
  static Config from_environment(const std::string& profile = {});

  // http://HOST[:PORT] or https://HOST[:PORT]. There is no default. With several gateways of one cluster, separated by
  // commas, a client starts at a random one and moves to another when that fails.
  std::string endpoint;
  std::string region = "us-east-1";
  Credentials credentials;
  // Called for each request, from any thread and from several at once. One that you set replaces `credentials`, but the
  // one that from_environment sets is used only while `credentials` is empty.
  std::function<Credentials()> credentials_provider;
  std::string ca_bundle;  // A PEM file of the authorities to trust, in place of the system's.

  Path path = Path::automatic;
  Consistency consistency = Consistency::strong;

  std::chrono::milliseconds connect_timeout{5'000};  // For the endpoint, and for each path to a device.
  std::chrono::milliseconds stall_timeout{60'000};   // The longest that the endpoint may stay silent.
  std::chrono::milliseconds device_timeout{30'000};  // The longest that one NVMe command may take.
  unsigned max_attempts = 5;                         // For each request, which may also ask each endpoint once.

  uint64_t min_direct_write_bytes = 1 << 20;  // Under Path::automatic, anything smaller goes as one plain PUT.
  uint64_t part_bytes = 8 << 20;              // Of plain multipart uploads, from 5 MiB to 5 GiB.
  size_t layout_cache_bytes = 32 << 20;
  size_t engine_threads = 2;  // They move and verify the direct path's bytes.
  std::string host_nqn;       // For allow lists: "node" for /etc/nvme/hostnqn's, or empty for a random one.

  // Called from any thread, one call at a time. It must not call the client. Messages may hold any text of a key.
  std::function<void(LogLevel, std::string_view message)> log;

  bool verify_tls = true;  // False accepts any certificate, and so any impostor.

  // A target drops a controller that has been silent for one to two of these. Only then does the space of a writer
  // that is stopped, or cut off, leave quarantine.
  std::chrono::milliseconds keep_alive_timeout{30'000};

  // The least that a read waits for a device before it tries another copy, or parity. Zero turns that off.
  std::chrono::milliseconds hedge_after{50};
  // How long an engine thread looks for more work before it sleeps. It saves a wake-up, and takes a core for each.
  std::chrono::microseconds busy_poll{0};
  bool use_attached = true;  // Read through the kernel's devices, where `crowfly attach` has connected them.

  uint64_t prefetch_bytes = 64 << 20;  // For all Readers together. Zero turns off prefetch and their read-ahead.

  // How long a Crowfly gateway that has answered this client may then refuse connections, as it does while it
  // restarts, before those count as attempts. It has no effect if max_attempts is 1, or unless all endpoints refuse.
  std::chrono::milliseconds restart_wait{60'000};

  // Reads go through this node's crowfly-sidecar, if it has one. Empty to look for it, "off", or its --socket.
  std::string sidecar_socket{};
};

}  // namespace crowfly
