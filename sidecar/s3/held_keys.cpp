#include "sidecar/s3/held_keys.h"

#include <spdlog/spdlog.h>

#include "platform/text.h"
#include "sidecar/s3/gateway_exchange.h"

namespace crowfly::sidecar::s3 {
namespace {

constexpr std::chrono::seconds kFollowInterval{1};
constexpr std::chrono::seconds kFirstFetchWait{5};

}  // namespace

std::string HeldKey::signed_request(const client::Endpoint& endpoint, std::string_view method, const std::string& path,
                                    const http::Fields& query, client::Headers headers, std::string_view body) const {
  const std::string time = platform::basic_date(platform::now());
  const std::string body_hash = sigv4::sha256_hex(body);
  headers["host"] = endpoint.authority;
  headers["x-amz-date"] = time;
  headers["x-amz-content-sha256"] = body_hash;
  if (!credentials.session_token.empty()) headers["x-amz-security-token"] = credentials.session_token;
  client::check_headers(headers);
  sigv4::Request request{method, sigv4::encode_path(path), sigv4::canonical_query(query),
                         http::Fields(headers.begin(), headers.end()), body_hash};
  const sigv4::Signer signer(credentials.secret_key, {time.substr(0, 8), context.config.region});
  request.headers.emplace_back("authorization", signer.authorization(credentials.access_key, time, request));
  if (!body.empty()) request.headers.emplace_back("content-length", std::to_string(body.size()));
  const std::string target = request.encoded_path + (query.empty() ? "" : '?' + request.canonical_query);
  return render_head(method, target, request.headers).append(body);
}

HeldKeys::HeldKeys(const std::vector<std::shared_ptr<client::Context>>& contexts)
    : untried_(contexts.size()), keys_(contexts.size()) {
  for (size_t number = 0; number < contexts.size(); ++number) {
    Follower& follower = followers_.emplace_back();
    follower.context = contexts[number];
    follower.thread =
        std::jthread([this, &follower, number](const std::stop_token& stop) { follow(follower, number, stop); });
  }
  std::unique_lock lock(mutex_);
  tried_.wait_for(lock, kFirstFetchWait, [this] { return untried_ == 0; });
}

void HeldKeys::follow(Follower& follower, size_t number, const std::stop_token& stop) {
  client::Context& context = *follower.context;
  for (bool is_first = true, was_failing = false; !stop.stop_requested(); is_first = false) {
    std::shared_ptr<const HeldKey> key;
    try {
      key = std::make_shared<HeldKey>(context, number, context.service.credentials(stop), follower.has_devices);
      // Reads that run on a network thread leave this for later.
      context.devices.report_damage(stop);
    } catch (const std::exception& error) {
      if (!was_failing && !stop.stop_requested()) spdlog::warn("a key's requests are forwarded: {}", error.what());
    }
    was_failing = !key;
    {
      const std::lock_guard lock(mutex_);
      keys_[number] = std::move(key);
      if (is_first && --untried_ == 0) tried_.notify_one();
    }
    context.clock->sleep(kFollowInterval, stop);
  }
}

std::shared_ptr<const HeldKey> HeldKeys::find(std::string_view access_key, std::string_view session_token) const {
  const std::lock_guard lock(mutex_);
  for (const auto& key : keys_) {
    if (key && key->credentials.access_key == access_key &&
        platform::same_secret(session_token, key->credentials.session_token)) {
      return key;
    }
  }
  return nullptr;
}

std::optional<Caller> HeldKeys::caller_of(const http::Request& request) const try {
  Caller caller{.target = http::Target::parse(request.target)};
  const auto access_key = http::claimed_key(request, caller.target);
  if (!access_key) return std::nullopt;
  auto token = http::find(request.headers, "x-amz-security-token");
  for (const auto& [name, value] : caller.target.query) {
    if (platform::lower_case(name) != "x-amz-security-token") continue;
    if (token && token != value) return std::nullopt;
    token = value;
  }
  caller.key = find(*access_key, token.value_or(""));
  if (!caller.key) return std::nullopt;
  const sigv4::AccessKey key{caller.key->credentials.access_key, caller.key->credentials.secret_key};
  caller.signature = http::authenticate(request, caller.target, {}, key, platform::now());
  return caller;
} catch (const http::Error&) {
  return std::nullopt;
}

}  // namespace crowfly::sidecar::s3
