#pragma once

// A client whose clock and HTTP the test drives.

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "crowfly/client.h"
#include "sdk/client/context.h"
#include "test/support/catch.h"

namespace crowfly::test {

using namespace std::chrono_literals;
using client::HttpFailure;
using client::HttpReply;
using client::HttpRequest;

// Stands still but for advance() and sleep().
class DrivenClock : public client::Clock {
 public:
  layout::Instant now() const override { return layout::Instant(nanoseconds_); }
  void sleep(std::chrono::milliseconds duration, const std::stop_token&) override { advance(duration); }
  void advance(std::chrono::nanoseconds duration) { nanoseconds_ += duration.count(); }

 private:
  std::atomic<int64_t> nanoseconds_ = 1'000'000'000'000;
};

// Answers each request with the next step of a script. For one thread.
class ScriptedHttp : public client::Http {
 public:
  struct Seen {
    std::string line;  // Method and target.
    client::Headers headers;
    std::string body;
  };

  HttpReply send(const HttpRequest& request) override {
    seen.push_back({std::string(request.method) + ' ' + request.target, request.headers,
                    std::string(platform::chars_of(request.body))});
    if (script.empty()) FAIL("the script has no reply for " << seen.back().line);
    const auto step = std::move(script.front());
    script.pop_front();
    return step(request);
  }

  void reply(const HttpReply& fixed) {
    script.emplace_back([fixed](const HttpRequest& request) { return deliver(request, fixed); });
  }
  void refuse(int status, const std::string& code, const std::string& server = "Crowfly") {
    reply({status, {{"server", server}}, "<Error><Code>" + code + "</Code><Message>No.</Message></Error>"});
  }
  void fail(HttpFailure::Stage stage) {
    script.emplace_back([stage](const HttpRequest&) -> HttpReply { throw HttpFailure(stage, "it broke"); });
  }
  // Gives the body, and then breaks off.
  void cut_short(const HttpReply& start) {
    script.emplace_back([start](const HttpRequest& request) -> HttpReply {
      deliver(request, start);
      throw HttpFailure(HttpFailure::Stage::sent, "it broke");
    });
  }

  std::deque<std::function<HttpReply(const HttpRequest&)>> script;
  std::vector<Seen> seen;

 private:
  static HttpReply deliver(const HttpRequest& request, HttpReply reply) {
    const client::BodyHandler& handler = *request.handler;
    if (reply.ok() && handler.choose && handler.choose(reply) == client::BodyUse::stream) {
      handler.sink(platform::bytes_of(std::exchange(reply.body, {})));
    }
    return reply;
  }
};

struct Scripted {
  explicit Scripted(Config config = {}) : context(make(std::move(config))), s3(context) {}

  std::shared_ptr<client::Context> make(Config config) {
    if (config.endpoint.empty()) config.endpoint = "http://127.0.0.1:1";
    config.credentials = {"access", "secret"};
    config.log = [this](LogLevel level, std::string_view message) {
      if (level == LogLevel::warning) warnings.emplace_back(message);
    };
    return std::make_shared<client::Context>(config, client::Dependencies{http, clock, false});
  }

  std::shared_ptr<DrivenClock> clock = std::make_shared<DrivenClock>();
  std::shared_ptr<ScriptedHttp> http = std::make_shared<ScriptedHttp>();
  std::vector<std::string> warnings;
  std::shared_ptr<client::Context> context;
  Client s3;
};

inline Error error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  return {ErrorKind::protocol, "nothing was thrown", "NothingThrown"};
}

inline std::string code_of(const std::function<void()>& call) { return error_of(call).code(); }

inline std::string text_of(const Client& s3, const GetRequest& request) {
  std::string text;
  s3.get_object(request, [&text](std::span<const std::byte> bytes) { text += platform::chars_of(bytes); });
  return text;
}

inline uint64_t fallbacks(const Client& s3, const std::string& reason) {
  for (const Fallback& fallback : s3.stats().fallbacks) {
    if (fallback.reason == reason) return fallback.count;
  }
  return 0;
}

}  // namespace crowfly::test
