#include <latch>
#include <set>
#include <thread>

#include "test/sdk/client/driven.h"

namespace crowfly::test {
namespace {

using Stage = HttpFailure::Stage;

constexpr auto kRenewedLease = 30'000ms;

Config with_endpoints(int count, Config config) {
  for (int port = 1; port <= count; ++port) {
    config.endpoint.append(port > 1 ? ", " : "").append("http://127.0.0.1:").append(std::to_string(port));
  }
  config.path = Path::gateway;
  return config;
}

struct Fleet : Scripted {
  explicit Fleet(int count, Config config = {}) : Scripted(with_endpoints(count, std::move(config))) {}

  void put() { s3.put_object({"b", "k"}, platform::bytes_of("x")); }
  void answer() { http->reply({200, {{"server", "Crowfly"}}}); }
  void hang() {
    http->script.emplace_back([this](const HttpRequest& request) -> HttpReply {
      clock->advance(request.stall_timeout);
      throw HttpFailure(Stage::sent, "timed out");
    });
  }

  // A letter for each request since this was last called. The order is random, so hosts are named as they appear.
  std::string asked() {
    std::string letters;
    for (const auto& request : std::exchange(http->seen, {})) {
      letters += names.emplace(request.headers.at("host"), static_cast<char>('a' + names.size())).first->second;
    }
    return letters;
  }

  std::map<std::string, char> names;
};

TEST_CASE("clients start at every endpoint, and each stays on its own") {
  std::set<std::string> hosts;
  for (int i = 0; i < 100; ++i) {
    Fleet rig(3);
    for (int call = 0; call < 3; ++call) {
      rig.answer();
      rig.put();
    }
    hosts.insert(rig.http->seen.at(0).headers.at("host"));
    REQUIRE(rig.asked() == "aaa");
  }
  CHECK(hosts.size() == 3);
}

TEST_CASE("a call moves on without a pause, and the client stays where it was answered") {
  Fleet rig(3, {.max_attempts = 1});
  const layout::Instant start = rig.clock->now();
  SECTION("no reply") { rig.http->fail(GENERATE(Stage::refused, Stage::unsent, Stage::sent, Stage::untrusted)); }
  SECTION("unavailable") { rig.http->refuse(GENERATE(502, 503, 504), "ServiceUnavailable"); }
  rig.answer();
  rig.put();
  CHECK(rig.clock->now() == start);
  rig.clock->advance(1h);
  rig.answer();
  rig.put();
  CHECK(rig.asked() == "abb");
}

TEST_CASE("an answer that any gateway would give moves nothing") {
  Fleet rig(2, {.max_attempts = 3});
  rig.http->refuse(500, "InternalError");
  rig.http->refuse(429, "TooManyRequests");
  rig.http->refuse(404, "NoSuchKey");
  CHECK(error_of([&] { rig.s3.head_object({"b", "k"}); }).http_status() == 404);
  CHECK(rig.asked() == "aaa");
}

TEST_CASE("every endpoint is asked, however few the attempts, and the error names each") {
  Fleet rig(3, {.max_attempts = 2});
  rig.http->fail(Stage::refused);
  rig.http->refuse(503, "ServiceUnavailable");
  SECTION("the last refuses") { rig.http->fail(Stage::refused); }
  SECTION("the last answers") { rig.http->refuse(503, "ServiceUnavailable"); }
  CHECK_THROWS_WITH(rig.put(), has_text("127.0.0.1:1: ") && has_text("127.0.0.1:2: ") && has_text("127.0.0.1:3: ") &&
                                   has_text("it broke") && has_text("answered 503") && !has_text("may or may not"));
  CHECK(rig.asked() == "abc");
}

TEST_CASE("pauses come between rounds") {
  Fleet rig(2);
  const layout::Instant start = rig.clock->now();
  for (int i = 0; i < 5; ++i) rig.http->refuse(503, "SlowDown");
  CHECK(code_of([&] { rig.put(); }) == "SlowDown");
  CHECK(rig.asked() == "ababa");
  CHECK(rig.clock->now() - start >= 150ms);
  CHECK(rig.clock->now() - start <= 300ms);
}

TEST_CASE("a call does not go back to an endpoint that it does not trust") {
  Fleet rig(2);
  rig.http->fail(Stage::untrusted);
  rig.http->fail(Stage::unsent);
  rig.http->fail(Stage::unsent);
  rig.answer();
  rig.put();
  CHECK(rig.asked() == "abbb");
}

TEST_CASE("a change that one gateway may have made stays in doubt, whatever the next refuses") {
  Fleet rig(2, {.max_attempts = 1});
  rig.http->fail(Stage::sent);
  rig.http->refuse(GENERATE(412, 503), "No");
  CHECK(error_of([&] { rig.put(); }).kind() == ErrorKind::outcome_unknown);
}

TEST_CASE("a call that must not be repeated moves on only while no gateway can have acted") {
  Fleet rig(4);
  rig.http->fail(Stage::refused);
  rig.http->refuse(503, "ServiceUnavailable");
  rig.http->fail(Stage::sent);
  const client::Call call{.method = "POST", .path = "/a", .effect = client::Effect::change, .retry = {{}, 1}};
  CHECK(error_of([&] { rig.context->service.call(call); }).kind() == ErrorKind::outcome_unknown);
  CHECK(rig.asked() == "abc");
}

TEST_CASE("a gateway that hung is the last resort while another is only busy") {
  Fleet rig(2, {.max_attempts = 3});
  rig.hang();
  rig.answer();
  rig.put();
  rig.clock->advance(1min);
  for (int i = 0; i < 3; ++i) rig.http->refuse(503, "SlowDown");
  rig.answer();
  rig.put();
  CHECK(rig.asked() == "abbbba");
}

TEST_CASE("a call that is stopped blames no endpoint") {
  Fleet rig(2);
  std::stop_source stop;
  rig.http->script.emplace_back([&stop](const HttpRequest&) -> HttpReply {
    stop.request_stop();
    throw HttpFailure(Stage::sent, "cancelled");
  });
  const client::Call call{.method = "GET", .path = "/a", .retry = {stop.get_token()}};
  CHECK(error_of([&] { rig.context->service.call(call); }).kind() == ErrorKind::cancelled);
  rig.answer();
  rig.put();
  CHECK(rig.asked() == "aa");
}

TEST_CASE("a download resumes at the next gateway") {
  Fleet rig(2);
  rig.http->cut_short({200, {{"etag", "\"v\""}, {"content-length", "4"}}, "ab"});
  rig.http->reply({206, {{"etag", "\"v\""}, {"content-range", "bytes 2-3/4"}}, "cd"});
  CHECK(text_of(rig.s3, {"b", "k"}) == "abcd");
  CHECK(rig.asked() == "ab");
}

TEST_CASE("a restart is waited for only while all refuse") {
  Fleet rig(2, {.max_attempts = 2});
  rig.answer();
  rig.put();
  SECTION("all") {
    for (int i = 0; i < 21; ++i) rig.http->fail(Stage::refused);
    rig.answer();
    rig.put();
    CHECK(rig.http->script.empty());
  }
  SECTION("all, for too long") {
    const layout::Instant start = rig.clock->now();
    for (int i = 0; i < 1000; ++i) rig.http->fail(Stage::refused);
    CHECK(code_of([&] { rig.put(); }) == "NetworkError");
    CHECK(rig.clock->now() - start >= 60s);
    CHECK(rig.clock->now() - start < 61s);
  }
  SECTION("one") {
    rig.http->refuse(503, "ServiceUnavailable");
    rig.http->fail(Stage::refused);
    CHECK(code_of([&] { rig.put(); }) == "NetworkError");
    CHECK_FALSE(rig.context->service.may_be_restarting());
  }
}

TEST_CASE("a reservation outlives all gateways but one hanging") {
  const int count = GENERATE(2, 3, 8);
  Fleet rig(count);
  const layout::Lease first{rig.clock->now(), kRenewedLease};
  client::Reservation reservation(rig.context->service, *rig.clock, "s3://b/k", {}, first);
  for (int i = 1; i < count; ++i) rig.hang();
  rig.http->reply({200, {}, protocol::encode(protocol::Grant{.lease = kRenewedLease})});
  rig.clock->advance(kRenewedLease / 3 + kRenewedLease / 10);  // As late as the renewer can be.
  reservation.renew_due({});
  CHECK(first.holds(rig.clock->now()));
  CHECK(reservation.lease().asked_at > first.asked_at);
}

TEST_CASE("a renewal gives the only endpoint, or the last, all of its patience") {
  const int count = GENERATE(1, 2);
  Fleet rig(count);
  client::Reservation reservation(rig.context->service, *rig.clock, "s3://b/k", {}, {rig.clock->now(), kRenewedLease});
  if (count > 1) rig.http->fail(Stage::refused);
  rig.hang();
  rig.clock->advance(kRenewedLease / 3);
  const layout::Instant start = rig.clock->now();
  reservation.renew_due({});
  CHECK(rig.clock->now() - start == kRenewedLease / 2);
}

// The first host that is asked fails its requests, once all the threads have sent theirs.
class FailingTogether : public client::Http {
 public:
  explicit FailingTogether(int threads) : arrivals_(threads) {}

  HttpReply send(const HttpRequest& request) override {
    std::unique_lock lock(mutex_);
    const std::string& host = request.headers.at("host");
    if (failing_.empty()) failing_ = host;
    if (host != failing_) {
      answering.insert(host);
      return {200};
    }
    lock.unlock();
    arrivals_.arrive_and_wait();
    throw HttpFailure(Stage::sent, "it broke");
  }

  std::multiset<std::string> answering;

 private:
  std::mutex mutex_;
  std::string failing_;
  std::latch arrivals_;
};

TEST_CASE("threads that fail together move to the same endpoint") {
  constexpr int kThreads = 6;
  const auto http = std::make_shared<FailingTogether>(kThreads);
  client::Context context(with_endpoints(3, {.credentials = {"access", "secret"}}), {http});
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&context] { context.service.call({.method = "GET", .path = "/a"}); });
  }
  threads.clear();
  CHECK(http->answering.count(context.service.endpoint().authority) == kThreads);
}

TEST_CASE("a copy of the catalog is waited for longer than the stall timeout") {
  Fleet fleet(1);
  fleet.answer();
  fleet.hang();
  const auto began = fleet.clock->now();
  CHECK_THROWS_AS(fleet.s3.move_catalog("postgresql://"), Error);
  CHECK(fleet.clock->now() - began >= std::chrono::hours(1));
}

}  // namespace
}  // namespace crowfly::test
