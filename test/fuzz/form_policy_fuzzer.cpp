// The policy in a browser's form, and the check of fields against it. The input is fields, an empty line, and a policy.

#include "gateway/api/s3/form_policy.h"
#include "http/exchange.h"
#include "http/target.h"
#include "platform/text.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace gateway;
using api::FormPolicy;

bool admits(const FormPolicy& policy, const Fields& fields, platform::Seconds now) try {
  policy.check(fields, now);
  return true;
} catch (const Error& error) {
  require(error.code() == Code::access_denied, "a form that breaks its policy is denied");
  return false;
}

Fields fields_in(Input lines) {
  Fields fields;
  while (!lines.empty()) {
    Input line(lines.until("\n"));
    std::string name = platform::lower_case(line.until("="));
    if (!find(fields, name)) fields.emplace_back(std::move(name), line.rest());
  }
  return fields;
}

void check_admitted(const FormPolicy& policy, const Fields& fields, platform::Seconds now) {
  require(!admits(policy, fields, policy.expires_at), "a policy that has expired admits nothing");
  for (const FormPolicy::Condition& condition : policy.conditions) {
    const std::string_view value = find(fields, condition.field).value_or("");
    require(value.starts_with(condition.value) && (condition.is_prefix || value == condition.value),
            "each condition holds of a form that is admitted");
  }
  Fields more = fields;
  more.emplace_back("x-amz-meta-" + std::string(10'000, 'x'), "");
  require(!admits(policy, more, now), "a field that no condition names is refused");
}

}  // namespace

bool run(std::string_view bytes) {
  Input input(bytes);
  const Fields fields = fields_in(Input(input.until("\n\n")));
  FormPolicy policy;
  try {
    policy = FormPolicy::parse(platform::to_base64(input.rest()));
  } catch (const Error& error) {
    require(error.code() == Code::invalid_policy_document, "a bad policy is refused as one");
    return false;
  }
  const platform::Seconds now = policy.expires_at - std::chrono::seconds(1);
  if (!admits(policy, fields, now)) return false;
  check_admitted(policy, fields, now);
  return true;
}

Strings seeds() {
  const std::string start = "\n\n{\"expiration\":\"2026-12-25T12:00:00.000Z\",\"conditions\":[";
  return {"bucket=b\nKey=user/a\npolicy=p" + start + R"({"bucket":"b"},["starts-with","$key","user/"]]})",
          "content-type=image/a,image/b" + start + R"(["starts-with","$Content-Type","image/"],]})",
          "a=$\v\nb=201\nx-ignore-c=" + start + R"(["eq","$a","\$\v"],{"b":201},["content-length-range",1,"10"]]})"};
}

Strings dictionary() {
  return {"\\$", "\\v",   "\\\"",     "\\u0000",       ",]",    ",}", "null", "true",
          "-1",  "1e999", "[[[[[[[[", "{\"a\":\"\"},", "+01:00"};
}

}  // namespace crowfly::fuzz
