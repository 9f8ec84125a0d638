#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crowfly/config.h"
#include "crowfly/error.h"
#include "protocol/sigv4.h"
#include "sdk/client/clock.h"
#include "sdk/client/diagnostics.h"
#include "sdk/client/http/http.h"
#include "sdk/client/s3/retry_state.h"

namespace crowfly::client {

// What an attempt that got no answer may have done.
enum class Effect {
  none,    // Nothing that matters.
  change,  // Something that is safe to repeat; but unless a repeat succeeds, the outcome is unknown.
};

// How a call is retried. Zeroes stand for the configured values. Beyond its attempts a call may ask each endpoint once,
// except that one of a single attempt, unless it renews a lease, is never repeated once a server may have acted.
struct RetryOptions {
  std::stop_token stop;
  unsigned attempts = 0;
  std::chrono::milliseconds stall_timeout{};
  // Of the lease that the call renews, which endpoints that hang must not use up while another would answer.
  std::chrono::milliseconds lease{};
  bool is_slow = false;                    // Its stall timeout holds even if the configured one is shorter.
  std::optional<layout::Instant> until{};  // After this, an attempt that may have had its effect is not repeated.
};

// For giving up what a failed or cancelled call had begun, which must not keep its caller long. A stop makes the
// wait for an answer shorter still, but never keeps the request from being sent. `send` must be safe to repeat.
void clean_up(const std::stop_token& stop, const std::function<void(const RetryOptions&)>& send);

struct Call {
  // These throw as check_names() does.
  static Call on_bucket(std::string_view method, const std::string& bucket);
  static Call on_object(std::string_view method, const std::string& bucket, const std::string& key,
                        const std::string& version_id = {});

  std::string_view method;
  std::string path;     // Encoded.
  std::string subject;  // What errors are about. An endpoint's URL becomes that of the one asked last.
  sigv4::Fields query;
  Headers headers;
  std::span<const std::byte> body;
  bool sign_body = true;          // Object bytes are covered by a signed checksum instead.
  bool is_anonymous = false;      // It is not signed at all.
  bool may_fail_in_body = false;  // S3 answers some calls with 200 and then an error.
  Effect effect = Effect::none;
  RetryOptions retry;
  BodyHandler handler;
  // Called before each retry, to change the call. True if the last attempt got somewhere, and so does not count.
  std::function<bool(Call&)> resume;
  Credentials* signed_with = nullptr;  // If set, it gets the keys of the last attempt.
};

// Signs requests, retries them across the endpoints, and turns refusals into errors. Any number of threads may call it
// at once.
class Service {
 public:
  Service(const Config& config, std::vector<Endpoint> endpoints, Http& http, Clock& clock, Diagnostics& diagnostics,
          std::string signing_name = "s3");

  // Returns only a success.
  HttpReply call(Call call);
  // Returns a refusal too, unless the outcome is unknown.
  HttpReply ask(Call& call);

  // The keys to sign with now. It may have to fetch them, and throws Error if it cannot.
  Credentials credentials(const std::stop_token& stop = {});

  // Whether a gateway used to answer, and every endpoint has been refusing connections for less than
  // Config::restart_wait.
  bool may_be_restarting();
  bool was_restarting_since(layout::Instant time);  // That, or it has come back since then.

  void check_secrecy(const Headers& headers) const;  // Throws Error for a customer key that would go in the clear.
  const Endpoint& endpoint() const { return selector_.preferred(); }  // The one that a call would ask first.
  Diagnostics& diagnostics() const { return diagnostics_; }

 private:
  struct Attempt;

  Attempt attempt(Call& call, const Credentials& keys, RetryState& retry_state);
  bool can_replace_expired(const Credentials& keys) const;
  std::chrono::milliseconds stall_timeout(const RetryOptions& retry, const RetryState& retry_state) const;
  bool is_endpoint(const std::string& subject) const;
  void note_reply(size_t endpoint, const HttpReply& reply);
  void note_no_connection();
  HttpRequest request_for(const Call& call, const Credentials& keys, size_t endpoint);
  void add_signature(HttpRequest& request, const Call& call, const Credentials& keys);
  std::shared_ptr<const sigv4::Signer> signer_for(const std::string& secret_key, const std::string& date);

  const Config& config_;
  Http& http_;
  Clock& clock_;
  Diagnostics& diagnostics_;
  const std::string signing_name_;
  EndpointSelector selector_;

  std::mutex mutex_;
  bool has_met_gateway_ = false;
  std::optional<layout::Instant> away_since_;
  std::optional<layout::Instant> back_at_;
  std::shared_ptr<const sigv4::Signer> signer_;
  std::pair<std::string, std::string> signer_made_from_;
};

// The error that a reply stands for.
Error refusal(const std::string& subject, const HttpReply& reply);

// Throws Error for a bucket or key, such as an empty one, that would address something else.
void check_bucket(const std::string& bucket);
void check_names(const std::string& bucket, const std::string& key);
// Throws Error for a name or value that HTTP cannot carry.
void check_headers(const Headers& headers);

std::string object_url(const std::string& bucket, const std::string& key);

}  // namespace crowfly::client
