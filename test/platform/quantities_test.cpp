#include "platform/quantities.h"

#include <stdexcept>

#include "test/support/catch.h"

using namespace crowfly::platform;
using namespace std::chrono_literals;

TEST_CASE("a size is read as people write it") {
  CHECK(parse_size("4096") == 4096);
  CHECK(parse_size("0x1000") == 4096);
  CHECK(parse_size("010") == 10);
  CHECK(parse_size("500MB") == 500'000'000);
  CHECK(parse_size("4k") == 4000);
  CHECK(parse_size("4Ki") == 4096);
  CHECK(parse_size(" 1.5 gib ") == 3ULL << 29);
  CHECK(parse_size(".5KiB") == 512);
  CHECK(parse_size("8.2GB") == 8'200'000'000);
  CHECK(parse_size("0.0001kB") == 1);
  CHECK(parse_size("18446744073709551615") == UINT64_MAX);
  CHECK(parse_rate("200MB/s") == 200'000'000);
}

TEST_CASE("a size that is malformed, ambiguous or too large is refused") {
  for (const char* text : {"", "GiB", "-1", "1,5GiB", "1.000", "1.", "1.2.3MB", "4XB", "4iB", "4bb", "1 000", "1GB1",
                           "1e3", "16EiB", "18446744073709551616", "200MB/s"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_size(text), std::invalid_argument);
  }
}

TEST_CASE("a duration is read as people write it") {
  CHECK(parse_duration("0") == 0s);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("5min") == 5min);
  CHECK(parse_duration("5 Minutes") == 5min);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("1.5h") == 90min);
  CHECK(parse_duration("1w 2d 0.25s") == 9 * 24h + 250ms);
  CHECK(parse_duration("1.5", 1s) == 1500ms);
  CHECK(parse_duration("2m", 1s) == 2min);
}

TEST_CASE("a duration that is malformed, ambiguous or too large is refused") {
  CHECK_THROWS_AS(parse_duration("10"), std::invalid_argument);
  for (const char* text : {"", "s", "-5s", "1h30", "1m30m", "30m1h", "1mo", "1y", "1,5h", "1:30", "1 2", "99999999w"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(parse_duration(text, 1s), std::invalid_argument);
  }
}
