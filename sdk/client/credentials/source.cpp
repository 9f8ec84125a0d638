#include "sdk/client/credentials/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/fork.h"

namespace crowfly::client::credentials {
namespace {

using std::chrono::nanoseconds;

constexpr nanoseconds kRefreshMargin = std::chrono::minutes(15);  // Or half of a shorter life.
constexpr nanoseconds kTravelMargin = std::chrono::seconds(30);   // Or a tenth of it.
constexpr nanoseconds kShortestPause = std::chrono::seconds(1);
constexpr nanoseconds kLongestPause = std::chrono::seconds(30);
constexpr std::chrono::milliseconds kLongestLife = std::chrono::years(100);
// Waiters poll, since a condition variable that had waiters is of no use to a forked child.
constexpr std::chrono::milliseconds kPollInterval{5};

}  // namespace

// A client's entry, under the lock, which no fork catches held.
class Source::Locked {
 public:
  Locked(Source& source, const Config& config)
      : lock_(source.mutex_),
        entry_(source.entries_[source.sharing_ == Sharing::all_clients ? std::string() : config.endpoint]) {}

  Entry* operator->() const { return &entry_; }

 private:
  platform::NoFork no_fork_;
  std::lock_guard<std::mutex> lock_;
  Entry& entry_;
};

Credentials Source::get(const Caller& caller) {
  for (bool has_fetched = false;;) {
    Caller fetcher = caller;
    bool is_to_fetch = false;
    {
      const Locked entry(*this, caller.config);
      const layout::Instant now = caller.clock.now();
      fetcher.has_keys = entry->keys && now < entry->expires_at;
      if (has_fetched || now < entry->refresh_at) {
        if (fetcher.has_keys || (has_fetched && !entry->failure)) return *entry->keys;
        if (entry->failure) throw Error(*entry->failure);
      }
      is_to_fetch = entry->fetching_in != platform::fork_generation();
      if (!is_to_fetch && fetcher.has_keys && now < entry->wait_from) return *entry->keys;
      entry->fetching_in = platform::fork_generation();
    }
    if (is_to_fetch) {
      refresh(fetcher);
      has_fetched = true;
    } else {
      caller.clock.sleep(kPollInterval, caller.stop);
      throw_if_stopped(caller.stop);
    }
  }
}

void Source::refresh(const Caller& caller) try {
  try {
    fetch_and_keep(caller);
  } catch (const Error& error) {
    throw_if_stopped(caller.stop);
    note_failure(caller, error);
  }
  Locked(*this, caller.config)->fetching_in.reset();
} catch (...) {
  Locked(*this, caller.config)->fetching_in.reset();
  throw;
}

void Source::fetch_and_keep(const Caller& caller) {
  Fetched fetched = fetch_(caller);
  fetched.keys.origin = name_;
  const auto today = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  if (fetched.expiry && *fetched.expiry <= today) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("they expired at {}, and this machine's clock says {}", platform::iso_date(*fetched.expiry),
                            platform::iso_date(today)));
  }
  const nanoseconds life = fetched.expiry ? std::min(*fetched.expiry - today, kLongestLife) : kLongestLife;
  const Locked entry(*this, caller.config);
  const layout::Instant now = caller.clock.now();
  entry->keys = std::move(fetched.keys);
  entry->failure.reset();
  entry->expires_at = now + life;
  entry->refresh_at = entry->expires_at - std::min(life / 2, kRefreshMargin);
  entry->wait_from = entry->expires_at - std::min(life / 10, kTravelMargin);
}

void Source::note_failure(const Caller& caller, const Error& cause) {
  const bool is_outage = cause.kind() == ErrorKind::network || cause.http_status() >= 500;
  // A code or status of the source's own would pass for S3's answer about an object.
  const Error failure(is_outage ? ErrorKind::network : ErrorKind::invalid_argument,
                      fmt::format("cannot get keys from {}: {}", name_, cause.what()), "CredentialsUnavailable");
  {
    const Locked entry(*this, caller.config);
    const layout::Instant now = caller.clock.now();
    entry->failure = failure;
    entry->refresh_at = now + std::clamp<nanoseconds>((entry->expires_at - now) / 4, kShortestPause, kLongestPause);
  }
  if (caller.has_keys) {
    caller.diagnostics.log(LogLevel::info, fmt::format("{}; using the earlier ones for now", failure.what()));
  }
}

bool Source::discard(const Config& config, const Credentials& keys) {
  const Locked entry(*this, config);
  if (!entry->keys || entry->keys->access_key != keys.access_key || entry->keys->session_token != keys.session_token) {
    return true;
  }
  // A source that gives the same keys again is not to be asked for every request.
  std::string key = keys.access_key + keys.session_token;
  if (entry->discarded_key == key) return entry->expires_at == layout::Instant();
  entry->discarded_key = std::move(key);
  entry->refresh_at = entry->expires_at = {};
  return true;
}

platform::Milliseconds parse_expiry(std::string text, std::string_view field) {
  // As Python prints a time, and as the aws cli keeps one.
  if (const size_t date_size = sizeof "2027-01-02" - 1; text.find(' ') == date_size) text[date_size] = 'T';
  if (text.ends_with("UTC")) text.replace(text.size() - 3, 3, "Z");
  if (const auto time = platform::parse_iso_date(text)) return *time;
  if (const auto time = platform::parse_http_date(text)) return *time;
  throw Error(ErrorKind::invalid_argument, fmt::format("{} is not a time of the form 2027-01-02T03:04:05Z", field));
}

}  // namespace crowfly::client::credentials
