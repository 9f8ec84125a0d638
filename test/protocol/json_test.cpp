#include "protocol/json.h"

#include "test/support/catch.h"

using crowfly::protocol::Json;
using crowfly::protocol::parse_json;

TEST_CASE("JSON within the limits reads as the library reads it") {
  for (const std::string text : {
           R"(7)",
           R"([])",
           R"({})",
           R"([null, true, -1, 18446744073709551615, 2.5, "\u00e9\n", [], {}, [[1], 2], {"a": [3]}, 4])",
           R"({"a": {"b": [{"c": 1}, {"c": 2, "d": {}}], "e": 3}, "": 4})",
           R"({"twice": [1, {"a": 2}], "other": 3, "twice": [4], "again": {"a": 1}, "again": {"b": 2}})",
       }) {
    CHECK(parse_json(text).dump() == Json::parse(text).dump());
  }
}

TEST_CASE("JSON is refused just past each limit") {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(16)).dump() == nested(16));
  CHECK_THROWS_WITH(parse_json(nested(17)), has_text("nested more than 16 deep"));

  // With the array itself, 25,000 values in 49,999 bytes, where 24,999 are allowed.
  const auto zeros = [](size_t count) { return Json(std::vector<int>(count)).dump(); };
  CHECK_THROWS_WITH(parse_json(zeros(24'999)), has_text("too many values"));
  CHECK(parse_json(zeros(24'998)).size() == 24'998);

  CHECK_THROWS_WITH(parse_json("{} x"), has_text("not valid JSON at byte 4"));
}
