#include "crowfly/admin.h"

#include "protocol/admin/quarantine.h"
#include "test/support/catch.h"

namespace crowfly::protocol {
namespace {

using namespace std::chrono_literals;

const std::string kId(32, 'a');

std::string status_with(DeviceStatus device) { return encode(ClusterStatus{.cluster = kId, .devices = {device}}); }

TEST_CASE("a SMART log of zeros differs from none") {
  const std::string json = status_with({.percent_worn = 0, .media_errors = 0});
  CHECK_THAT(json, has_text(R"("has_smart_log":true)") && !has_text("percent_worn"));
  const DeviceStatus fresh = decode<ClusterStatus>(json).devices.at(0);
  CHECK(fresh.percent_worn == 0U);
  CHECK(fresh.media_errors == 0U);

  const DeviceStatus silent = decode<ClusterStatus>(status_with({})).devices.at(0);
  CHECK(!silent.percent_worn.has_value());
  CHECK(!silent.media_errors.has_value());
}

TEST_CASE("a status has each time in the unit that its field names, however long") {
  const ClusterStatus status{.cluster = kId,
                             .devices = {{.down_for = 2min}},
                             .snapshot = {.every = 2400h, .taken = std::chrono::sys_seconds(1'800'000'000s)},
                             .gateways = {{.silent_for = 2400h}}};
  const std::string json = encode(status);
  CHECK_THAT(json, has_text(R"("down_for_s":120,)") && has_text(R"("every_ms":8640000000,)") &&
                       has_text(R"("taken_ms":1800000000000,)") && has_text(R"("silent_ms":8640000000})"));
  CHECK(encode(decode<ClusterStatus>(json)) == json);
}

TEST_CASE("a quarantine entry is read whole, unless the clock cannot hold its time") {
  const auto page = [](const std::string& since_ms) {
    return R"({"entries":[{"bytes":4096,"controllers":[{"device":2,"head":"head","host_nqn":"nqn","id":4,)"
           R"("path":"path","reason":"why","state":"unknown"}],"device":2,"reservation":")" +
           kId + R"(","since_ms":)" + since_ms + R"(,"writer":"client"}],"truncated":false})";
  };
  const auto reply = decode<QuarantineReply>(page("1800000000123"));
  CHECK(encode(reply) == page("1800000000123"));
  CHECK(controller_of(reply.entries.at(0).controllers.at(0)) ==
        Controller{layout::DeviceId{2}, "path", "nqn", 4, "head"});
  CHECK_THROWS_WITH(decode<QuarantineReply>(page("9223372036855")), has_text("since_ms"));
}

TEST_CASE("a reservation's id is 32 hex digits in either case") {
  const auto read = [](const std::string& id) {
    return decode<ReleaseQuarantineRequest>(R"({"writer_is_gone":true,"reservation":")" + id + "\"}").reservation;
  };
  CHECK(read(std::string(32, 'A')) == kId);
  CHECK_THROWS_AS(read("aa"), layout::FormatError);
  CHECK_THROWS_AS(read(std::string(32, 'z')), layout::FormatError);
}

}  // namespace
}  // namespace crowfly::protocol
