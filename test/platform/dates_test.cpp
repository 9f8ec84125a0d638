#include "platform/dates.h"

#include "test/support/catch.h"

using namespace crowfly::platform;

TEST_CASE("a day that does not exist is no date") {
  CHECK(parse_http_date("Thu, 29 Feb 2024 00:00:00 GMT").has_value());
  CHECK(parse_http_date("Sat, 31 Dec 2016 23:59:60 GMT").has_value());
  for (const char* text : {"Sat, 29 Feb 2025 00:00:00 GMT", "Friday, 31-Apr-26 00:00:00 GMT",
                           "Mon Feb 30 00:00:00 2026", "Sat, 28 Feb 2026 23:59:61 GMT"}) {
    CAPTURE(text);
    CHECK(!parse_http_date(text).has_value());
  }
}

TEST_CASE("a signature's time has one spelling") {
  CHECK(parse_basic_date("20240229T235959Z").has_value());
  for (const char* text : {"20250229T235959Z", "2026 1 5T120000Z", "20261225T 10000Z", "20261225T120061Z"}) {
    CAPTURE(text);
    CHECK(!parse_basic_date(text).has_value());
  }
}

TEST_CASE("an ISO date keeps its milliseconds and obeys its offset") {
  const auto again = [](const char* text) { return iso_date(parse_iso_date(text).value()); };
  CHECK(again("2030-01-02T03:04:05Z") == "2030-01-02T03:04:05.000Z");
  CHECK(again("2030-01-02T03:04:05.5Z") == "2030-01-02T03:04:05.500Z");
  CHECK(again("2030-01-02T03:04:05.012999+02:00") == "2030-01-02T01:04:05.012Z");
  for (const char* text : {"2030-01-02", "2030-01-02T03:04:05", "2030-02-30T00:00:00Z", "2030-01-02T03:04:05.", "",
                           "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00"}) {
    CAPTURE(text);
    CHECK(!parse_iso_date(text).has_value());
  }
}
