#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "sdk/client/credentials/provider.h"
#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

using client::credentials::Caller;
using client::credentials::Fetched;
using client::credentials::Source;

// Gives the keys "1", "2" and so on.
struct Issuer {
  explicit Issuer(std::chrono::seconds life, Source::Sharing sharing = Source::Sharing::all_clients)
      : source(std::make_shared<Source>("the issuer", sharing, [this, life](const Caller&) {
          Fetched fetched;
          fetched.keys.access_key = std::to_string(++fetches);
          fetched.keys.secret_key = "secret";
          fetched.expiry = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()) + life;
          if (meanwhile) meanwhile();
          if (is_down) throw Error(ErrorKind::service, "it is down", "AccessDenied", 403);
          return fetched;
        })) {}

  std::string key(client::Clock& by) { return source->get({config, by, diagnostics}).access_key; }
  std::string key() { return key(clock); }
  std::string key_after(std::chrono::nanoseconds pause) {
    clock.advance(pause);
    return key();
  }

  std::atomic<int> fetches = 0;
  bool is_down = false;
  std::function<void()> meanwhile;
  Config config;
  DrivenClock clock;
  client::Diagnostics diagnostics{nullptr};
  std::shared_ptr<Source> source;
};

TEST_CASE("keys are refreshed 15 minutes before they expire, or halfway through a short life") {
  Issuer hourly(1h);
  CHECK(hourly.key() == "1");
  CHECK(hourly.key_after(44min) == "1");
  CHECK(hourly.key_after(2min) == "2");

  Issuer brief(100s);
  CHECK(brief.key() == "1");
  CHECK(brief.key_after(30s) == "1");
  CHECK(brief.key_after(21s) == "2");
}

TEST_CASE("a failed refresh leaves the keys in use until they expire, and is not repeated for every request") {
  Issuer issuer(1h);
  issuer.key();
  issuer.is_down = true;
  CHECK(issuer.key_after(50min) == "1");
  CHECK(issuer.key_after(10s) == "1");
  CHECK(issuer.fetches == 2);
  CHECK(issuer.key_after(30s) == "1");
  CHECK(issuer.fetches == 3);

  const Error error = error_of([&] { issuer.key_after(10min); });
  CHECK_THAT(error.what(), has_text("cannot get keys from the issuer: it is down"));
  CHECK(error.http_status() == 0);
  CHECK(code_of([&] { issuer.key(); }) == "CredentialsUnavailable");
  CHECK(issuer.fetches == 4);
  issuer.is_down = false;
  CHECK(issuer.key_after(1s) == "5");
}

TEST_CASE("threads that have no keys wait for one fetch") {
  constexpr int kWaiters = 4;
  struct CountingClock : client::Clock {
    void sleep(std::chrono::milliseconds duration, const std::stop_token& stop) override {
      if (!std::exchange(has_slept, true)) all_wait->count_down();
      Clock::sleep(duration, stop);
    }
    std::latch* all_wait = nullptr;
    bool has_slept = false;
  };
  std::latch all_wait(kWaiters);
  Issuer issuer(1h);
  issuer.meanwhile = [&] { all_wait.wait(); };
  std::vector<std::string> keys(kWaiters + 1);
  std::vector<std::jthread> threads;
  threads.reserve(keys.size());
  for (std::string& key : keys) {
    threads.emplace_back([&] {
      CountingClock clock;
      clock.all_wait = &all_wait;
      key = issuer.key(clock);
    });
  }
  threads.clear();
  CHECK(keys == std::vector<std::string>(kWaiters + 1, "1"));
}

TEST_CASE("an early refresh keeps no other caller waiting, and a waiter can be stopped") {
  Issuer issuer(1h);
  issuer.key();
  issuer.meanwhile = [&] {
    CHECK(issuer.key() == "1");
    issuer.clock.advance(10min);
    std::stop_source stop;
    stop.request_stop();
    CHECK(code_of([&] { issuer.source->get({issuer.config, issuer.clock, issuer.diagnostics, stop.get_token()}); }) ==
          "Cancelled");
  };
  CHECK(issuer.key_after(50min) == "2");
}

TEST_CASE("a forked child does not wait for its parent's fetch") {
  Issuer issuer(1h);
  int status = -1;
  issuer.meanwhile = [&] {
    if (issuer.fetches > 1) return;
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(issuer.key() == "2" ? 0 : 1);
    }
    waitpid(child, &status, 0);
  };
  CHECK(issuer.key() == "1");
  CHECK(status == 0);
}

TEST_CASE("the keys that one endpoint gave are not used for another") {
  Issuer issuer(1h, Source::Sharing::clients_of_one_endpoint);
  for (const char* port : {"1", "2", "1"}) {
    issuer.config.endpoint = std::string("http://127.0.0.1:") + port;
    CHECK(issuer.key() == port);
  }
}

TEST_CASE("a change that may have been made is in doubt still when the keys for its retry cannot be had") {
  Issuer issuer(1h);
  client::credentials::FoundProvider provider;
  provider.source = issuer.source;
  issuer.config.endpoint = "http://127.0.0.1:1";
  issuer.config.credentials_provider = provider;
  const auto http = std::make_shared<ScriptedHttp>();
  const auto clock = std::make_shared<DrivenClock>();
  const Client s3(std::make_shared<client::Context>(issuer.config, client::Dependencies{http, clock, false}));
  http->script.emplace_back([&](const HttpRequest&) -> HttpReply {
    clock->advance(2h);
    issuer.is_down = true;
    throw HttpFailure(HttpFailure::Stage::sent, "it broke");
  });
  CHECK(code_of([&] { s3.delete_object({"bucket", "key"}); }) == "OutcomeUnknown");
  CHECK(code_of([&] { s3.delete_object({"bucket", "key"}); }) == "CredentialsUnavailable");
}

}  // namespace
}  // namespace crowfly::test
