#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "crowfly/config.h"
#include "platform/dates.h"
#include "sdk/client/clock.h"
#include "sdk/client/diagnostics.h"

namespace crowfly::client::credentials {

// The client that needs keys. A fetch goes by its endpoints, authorities and timeouts.
struct Caller {
  const Config& config;
  Clock& clock;
  Diagnostics& diagnostics;
  std::stop_token stop;
  bool has_keys = false;  // They still work, so a fetch that fails need not try again.
};

struct Fetched {
  Credentials keys;
  std::optional<platform::Milliseconds> expiry;
};

// Keys that have to be fetched, which it keeps and refreshes before they expire. Any number of threads and clients may
// share it, and a forked child may go on using it.
class Source {
 public:
  using Fetch = std::function<Fetched(const Caller&)>;  // Throws Error.
  enum class Sharing { all_clients, clients_of_one_endpoint };

  // `name` completes "the keys from".
  Source(std::string name, Sharing sharing, Fetch fetch)
      : name_(std::move(name)), sharing_(sharing), fetch_(std::move(fetch)) {}

  // One caller fetches. The others go on with the keys that they have, or wait if those are about to expire. Throws
  // Error, which has the code CredentialsUnavailable unless the caller was stopped.
  Credentials get(const Caller& caller);

  // For keys that a server says have expired. Returns whether get() may now give others.
  bool discard(const Config& config, const Credentials& keys);

 private:
  struct Entry {
    std::optional<Credentials> keys;
    layout::Instant refresh_at{};  // Also after a failure, which until then is the answer for callers without keys.
    layout::Instant wait_from{};   // From then, a request might reach the server too late.
    layout::Instant expires_at{};
    std::optional<Error> failure;
    std::optional<uint64_t> fetching_in;  // A fork generation, since a child has not got the thread that fetches.
    std::string discarded_key;
  };
  class Locked;

  void refresh(const Caller& caller);
  void fetch_and_keep(const Caller& caller);
  void note_failure(const Caller& caller, const Error& cause);

  const std::string name_;
  const Sharing sharing_;
  const Fetch fetch_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

// Throws Error, which names `field`, unless it is a time such as 2027-01-02T03:04:05Z.
platform::Milliseconds parse_expiry(std::string text, std::string_view field);

}  // namespace crowfly::client::credentials
