#include "sdk/client/s3/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <pugixml.hpp>
#include <utility>

#include "platform/dates.h"
#include "platform/random.h"
#include "platform/text.h"
#include "sdk/client/credentials/provider.h"
#include "sdk/client/credentials/stray_characters.h"
#include "sdk/client/http/openssl_call.h"

namespace crowfly::client {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackoff{100};
constexpr milliseconds kLongestBackoff{5'000};
constexpr unsigned kBackoffDuringRestart = 3;  // As after so many failures.
constexpr milliseconds kSlowFailure{1'000};
constexpr milliseconds kLeastStallTimeout{100};

milliseconds backoff(size_t failures) {
  return platform::jittered(std::min(kLongestBackoff, kFirstBackoff * (1 << std::min<size_t>(failures - 1, 16))));
}

bool is_control(unsigned char letter) { return (letter < ' ' && letter != '\t') || letter == 0x7F; }

bool is_error_document(const std::string& body) {
  pugi::xml_document document;
  return document.load_buffer(body.data(), body.size()) && !document.child("Error").empty();
}

std::string code_of_status(int status) {
  const std::map<int, std::string> codes{{304, "NotModified"}, {400, "BadRequest"},         {403, "Forbidden"},
                                         {404, "NotFound"},    {412, "PreconditionFailed"}, {416, "InvalidRange"}};
  const auto found = codes.find(status);
  return found == codes.end() ? fmt::format("Http{}", status) : found->second;
}

// The server, or a proxy, cannot tell how far the request got.
bool leaves_doubt(int status) { return status == 500 || status == 502 || status == 504; }

bool is_unavailable(int status) { return status == 502 || status == 503 || status == 504; }

Fault fault_of(const HttpFailure& failure) {
  if (failure.stage() == HttpFailure::Stage::untrusted) return Fault::untrusted;
  return failure.stage() == HttpFailure::Stage::refused ? Fault::refused : Fault::broken;
}

bool is_transient(const Error& error) {
  return leaves_doubt(error.http_status()) || error.http_status() == 503 || error.http_status() == 429 ||
         error.code() == "RequestTimeout";
}

// The last two are all that the reply to a HEAD says.
bool may_be_about_keys(const Error& error) {
  constexpr auto kCodes = std::to_array<std::string_view>(
      {"InvalidAccessKeyId", "SignatureDoesNotMatch", "AuthorizationHeaderMalformed", "InvalidToken",
       "InvalidClientTokenId", "IncompleteSignature", "Forbidden", "BadRequest"});
  return std::ranges::count(kCodes, error.code()) > 0;
}

Error unknown_outcome(const Error& cause, int status) {
  return {ErrorKind::outcome_unknown, fmt::format("{}; the change may or may not have been made", cause.what()), "",
          status};
}

}  // namespace

void check_bucket(const std::string& bucket) {
  if (bucket.empty() || bucket == "." || bucket == ".." || bucket.find('/') != std::string::npos) {
    throw Error(ErrorKind::invalid_argument, "\"" + bucket + "\" is not a bucket's name");
  }
}

void clean_up(const std::stop_token& stop, const std::function<void(const RetryOptions&)>& send) {
  try {
    send({stop, 2, std::chrono::seconds(5)});
  } catch (const Error&) {
    if (!stop.stop_requested()) throw;
    send({.attempts = 1, .stall_timeout = milliseconds(400)});
  }
}

void check_names(const std::string& bucket, const std::string& key) {
  check_bucket(bucket);
  if (key.empty()) throw Error(ErrorKind::invalid_argument, "s3://" + bucket + ": the key is empty");
}

void check_headers(const Headers& headers) {
  constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  for (const auto& [name, value] : headers) {
    if (name.find_first_not_of(kNameLetters) != std::string::npos || std::ranges::any_of(value, is_control)) {
      throw Error(ErrorKind::invalid_argument, "the header " + name + " has a character that HTTP does not allow");
    }
  }
}

std::string object_url(const std::string& bucket, const std::string& key) { return "s3://" + bucket + '/' + key; }

Call Call::on_bucket(std::string_view method, const std::string& bucket) {
  check_bucket(bucket);
  return {.method = method, .path = '/' + sigv4::encode_component(bucket), .subject = "s3://" + bucket};
}

Call Call::on_object(std::string_view method, const std::string& bucket, const std::string& key,
                     const std::string& version_id) {
  check_names(bucket, key);
  Call call = on_bucket(method, bucket);
  call.path += '/' + sigv4::encode_path(key);
  call.subject = object_url(bucket, key);
  if (!version_id.empty()) {
    call.query.emplace_back("versionId", version_id);
    call.subject += " (version " + version_id + ')';
  }
  return call;
}

Error refusal(const std::string& subject, const HttpReply& reply) {
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const pugi::xml_node of_sts = document.child("ErrorResponse");
  const pugi::xml_node error = of_sts.empty() ? document.child("Error") : of_sts.child("Error");
  std::string code = error.child_value("Code");
  std::string message = error.child_value("Message");
  if (code.empty()) code = code_of_status(reply.status);
  if (message.empty()) message = fmt::format("the server answered {}", reply.status);
  if (!reply.account.empty()) message += " (" + reply.account + ')';

  ErrorKind kind = ErrorKind::service;
  if (code == "LayoutExpired" || code == "ReservationEnded") kind = ErrorKind::expired;
  if (code == "OutcomeUnknown") kind = ErrorKind::outcome_unknown;
  Error::Reply words{reply.headers, reply.body};
  return {kind, fmt::format("{}: {}: {}", subject, code, message), code, reply.status, std::move(words)};
}

Service::Service(const Config& config, std::vector<Endpoint> endpoints, Http& http, Clock& clock,
                 Diagnostics& diagnostics, std::string signing_name)
    : config_(config),
      http_(http),
      clock_(clock),
      diagnostics_(diagnostics),
      signing_name_(std::move(signing_name)),
      selector_(std::move(endpoints), clock, diagnostics) {}

Credentials Service::credentials(const std::stop_token& stop) {
  if (const auto* found = credentials::FoundProvider::of(config_)) {
    return found->source->get({config_, clock_, diagnostics_, stop});
  }
  return config_.credentials_provider ? config_.credentials_provider() : config_.credentials;
}

bool Service::can_replace_expired(const Credentials& keys) const {
  const auto* found = credentials::FoundProvider::of(config_);
  return found != nullptr && found->source->discard(config_, keys);
}

HttpReply Service::call(Call call) {
  HttpReply reply = ask(call);
  if (!reply.ok()) throw refusal(call.subject, reply);
  return reply;
}

void Service::check_secrecy(const Headers& headers) const {
  const auto is_key = [](const auto& header) {
    return header.first.ends_with("-server-side-encryption-customer-key") && !header.first.starts_with("x-amz-meta-");
  };
  if (selector_.endpoints().front().tls || std::ranges::none_of(headers, is_key)) return;
  throw Error(ErrorKind::invalid_argument,
              "a customer key is sent only over HTTPS, and the endpoint is " + endpoint().url());
}

struct Service::Attempt {
  HttpReply reply;             // With a status of 0 if there was none.
  std::optional<Error> error;  // Unless it succeeded.
  bool leaves_doubt = false;
  bool is_worth_retrying = true;
};

HttpReply Service::ask(Call& call) {
  check_secrecy(call.headers);
  const unsigned attempts = call.retry.attempts > 0 ? call.retry.attempts : config_.max_attempts;
  const bool is_repeatable = call.retry.attempts != 1 || call.retry.lease.count() > 0;
  const std::stop_token& stop = call.retry.stop;
  throw_if_stopped(stop);
  RetryState retry_state(selector_);
  bool in_doubt = false;
  bool has_replaced_keys = false;
  for (size_t failures = 1, pauses = 0;; ++failures) {
    Credentials keys;
    try {
      keys = credentials(stop);
    } catch (const Error& error) {
      if (in_doubt && call.effect != Effect::none) throw unknown_outcome(error, 0);
      throw;
    }
    if (in_doubt && call.retry.until && clock_.now() > *call.retry.until)
      throw unknown_outcome({ErrorKind::network, call.subject + ": no answer came in time"}, 0);
    if (call.signed_with != nullptr) *call.signed_with = keys;
    auto [reply, error, leaves_doubt, is_worth_retrying] = attempt(call, keys, retry_state);
    if (!error) return std::move(reply);
    in_doubt |= leaves_doubt;
    // The server's clock may be ahead of this one.
    if (error->code() == "ExpiredToken" && !has_replaced_keys && can_replace_expired(keys)) {
      has_replaced_keys = true;
      --failures;
      continue;
    }

    if (retry_state.all_refuse()) note_no_connection();
    if (retry_state.all_refuse() && call.retry.attempts == 0 && may_be_restarting() && !stop.stop_requested()) {
      if (call.resume) call.resume(call);
      clock_.sleep(backoff(kBackoffDuringRestart), stop);
      failures -= std::min(failures, selector_.endpoints().size());
      retry_state.begin_round();
      continue;
    }
    if (is_worth_retrying && call.resume && call.resume(call)) {
      failures = 1;
      pauses = 0;
    }
    const RetryState::Step step =
        retry_state.plan(is_worth_retrying && failures < attempts, is_repeatable || !in_doubt);
    if (step == RetryState::Step::after_pause) clock_.sleep(backoff(++pauses), stop);
    if (step != RetryState::Step::give_up && !stop.stop_requested()) {
      ++diagnostics_.retries;
      diagnostics_.log(LogLevel::debug, fmt::format("trying again: {}", error->what()));
      continue;
    }
    if (in_doubt && call.effect != Effect::none) throw unknown_outcome(*error, reply.status);
    throw_if_stopped(stop);
    if (reply.status == 0) throw Error(*error);
    return std::move(reply);
  }
}

Service::Attempt Service::attempt(Call& call, const Credentials& keys, RetryState& retry_state) {
  const size_t endpoint = retry_state.choose();
  const bool is_about_endpoint = is_endpoint(call.subject);
  if (is_about_endpoint) call.subject = selector_.endpoints()[endpoint].url();
  // A reply whose body breaks off has shown who answers too.
  const BodyHandler noting{[this, &call, endpoint](const HttpReply& head) {
                             note_reply(endpoint, head);
                             return call.handler.choose(head);
                           },
                           std::cref(call.handler.sink)};
  HttpRequest request = request_for(call, keys, endpoint);
  request.stall_timeout = stall_timeout(call.retry, retry_state);
  if (call.handler.choose) request.handler = &noting;
  const layout::Instant began = clock_.now();
  const auto note = [&](Fault fault, std::string cause) {
    const bool was_slow = clock_.now() - began >= std::min(kSlowFailure, request.stall_timeout);
    if (fault != Fault::none && !request.stop.stop_requested()) selector_.note_failure(endpoint, was_slow);
    retry_state.note(fault, was_slow, std::move(cause));
  };

  Attempt result;
  HttpReply& reply = result.reply;
  ++diagnostics_.requests;
  try {
    reply = http_.send(request);
    note_reply(endpoint, reply);
    if (reply.ok() && call.may_fail_in_body && is_error_document(reply.body)) reply.status = 500;
    if (reply.ok()) return result;
    note(is_unavailable(reply.status) ? Fault::unavailable : Fault::none, fmt::format("answered {}", reply.status));
    if (is_unavailable(reply.status) && selector_.endpoints().size() > 1) reply.account = retry_state.account();
    result.error = refusal(call.subject, reply);
    if (may_be_about_keys(*result.error)) reply.account = credentials::describe_stray_characters(keys);
    result.leaves_doubt = leaves_doubt(reply.status);
    result.is_worth_retrying = is_transient(*result.error);
  } catch (const HttpFailure& failure) {
    note(fault_of(failure), failure.what());
    result.error.emplace(ErrorKind::network, (is_about_endpoint ? "" : call.subject + ": ") + retry_state.account());
    result.leaves_doubt = failure.stage() == HttpFailure::Stage::sent;
  }
  return result;
}

milliseconds Service::stall_timeout(const RetryOptions& retry, const RetryState& retry_state) const {
  const milliseconds usual = retry.is_slow                     ? retry.stall_timeout
                             : retry.stall_timeout.count() > 0 ? std::min(retry.stall_timeout, config_.stall_timeout)
                                                               : config_.stall_timeout;
  if (retry.lease.count() == 0 || !retry_state.should_hurry()) return usual;
  // A renewal begins with nearly half of its lease to spare, and all endpoints but the last share half of that.
  const auto others = static_cast<int64_t>(selector_.endpoints().size() - 1);
  return std::min(usual, std::max(kLeastStallTimeout, retry.lease / 4 / others));
}

bool Service::is_endpoint(const std::string& subject) const {
  return subject.starts_with("http") &&
         std::ranges::any_of(selector_.endpoints(), [&](const Endpoint& one) { return one.url() == subject; });
}

void Service::note_reply(size_t endpoint, const HttpReply& reply) {
  if (!is_unavailable(reply.status)) selector_.note_answer(endpoint);
  const std::lock_guard lock(mutex_);
  has_met_gateway_ = has_met_gateway_ || reply.header("server") == "Crowfly";
  if (std::exchange(away_since_, std::nullopt)) back_at_ = clock_.now();
}

void Service::note_no_connection() {
  const std::lock_guard lock(mutex_);
  if (!away_since_ && has_met_gateway_) away_since_ = clock_.now();
}

bool Service::may_be_restarting() {
  const std::lock_guard lock(mutex_);
  return config_.max_attempts > 1 && away_since_ && clock_.now() - *away_since_ < config_.restart_wait;
}

bool Service::was_restarting_since(layout::Instant time) {
  if (may_be_restarting()) return true;
  const std::lock_guard lock(mutex_);
  return back_at_ >= time;
}

HttpRequest Service::request_for(const Call& call, const Credentials& keys, size_t endpoint) {
  HttpRequest request{call.method, call.path, call.headers, call.body, &call.handler};
  request.endpoint = endpoint;
  request.stop = call.retry.stop;
  request.headers["host"] = selector_.endpoints()[endpoint].authority;
  if (!call.is_anonymous) add_signature(request, call, keys);
  request.headers["user-agent"] = "crowfly/" CROWFLY_VERSION;
  check_headers(request.headers);
  return request;
}

void Service::add_signature(HttpRequest& request, const Call& call, const Credentials& keys) {
  if (std::ranges::any_of(keys.access_key, is_control) || std::ranges::any_of(keys.session_token, is_control)) {
    throw Error(ErrorKind::invalid_argument, credentials::describe_stray_characters(keys));
  }
  const OpenSslCall signing;
  const std::string time = platform::basic_date(platform::now());
  const std::string payload_hash = !call.sign_body     ? std::string(sigv4::kUnsignedPayload)
                                   : call.body.empty() ? std::string(sigv4::kEmptyPayload)
                                                       : sigv4::sha256_hex(platform::chars_of(call.body));
  request.headers["x-amz-date"] = time;
  request.headers["x-amz-content-sha256"] = payload_hash;
  if (!keys.session_token.empty()) request.headers["x-amz-security-token"] = keys.session_token;

  const sigv4::Request signed_part{call.method, call.path, sigv4::canonical_query(call.query),
                                   sigv4::Fields(request.headers.begin(), request.headers.end()), payload_hash};
  if (!signed_part.canonical_query.empty()) request.target += '?' + signed_part.canonical_query;
  request.headers["authorization"] =
      signer_for(keys.secret_key, time.substr(0, 8))->authorization(keys.access_key, time, signed_part);
}

std::shared_ptr<const sigv4::Signer> Service::signer_for(const std::string& secret_key, const std::string& date) {
  const std::lock_guard lock(mutex_);
  if (!signer_ || signer_made_from_.first != secret_key || signer_made_from_.second != date) {
    signer_ = std::make_shared<sigv4::Signer>(secret_key, sigv4::Scope{date, config_.region, signing_name_});
    signer_made_from_ = {secret_key, date};
  }
  return signer_;
}

}  // namespace crowfly::client
