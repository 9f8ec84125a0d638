#include "gateway/api/s3/form_policy.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

using Json = nlohmann::json;

Error invalid(const std::string& cause) { return {Code::invalid_policy_document, "Invalid Policy: " + cause + "."}; }

Error denied(const std::string& cause) { return {Code::access_denied, "Invalid according to Policy: " + cause}; }

// S3's policies have two escapes that JSON lacks, and its own examples end lists with a comma.
std::string as_strict_json(std::string_view text) {
  std::string json;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (in_string && text[at] == '\\') {
      const std::string_view escape = text.substr(at++, 2);
      json += escape == "\\$" ? "$" : escape == "\\v" ? "\\u000b" : escape;
      continue;
    }
    if (text[at] == '"') in_string = !in_string;
    if (!in_string && text[at] == ',') {
      const size_t next = text.find_first_not_of(" \t\r\n", at + 1);
      if (next != text.npos && (text[next] == ']' || text[next] == '}')) continue;
    }
    json += text[at];
  }
  return json;
}

std::string json_text(const Json& value) {
  if (value.is_structured() || value.is_null()) throw invalid("a condition must be made of strings and numbers");
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void add_range(FormPolicy& policy, const Json& least, const Json& most) {
  const auto least_bytes = platform::parse_number(json_text(least));
  const auto most_bytes = platform::parse_number(json_text(most));
  if (!least_bytes || !most_bytes) throw invalid("content-length-range takes two whole numbers");
  policy.least_bytes = std::max(policy.least_bytes, *least_bytes);
  policy.most_bytes = std::min(policy.most_bytes, *most_bytes);
}

void add_condition(FormPolicy& policy, const Json& condition) {
  if (condition.is_object() && condition.size() == 1) {
    std::string value = json_text(condition.front());
    policy.conditions.push_back({platform::lower_case(condition.begin().key()), std::move(value)});
    return;
  }
  if (!condition.is_array() || condition.size() != 3) {
    throw invalid("a condition is an object with one property, or a list of three");
  }
  const std::string operation = platform::lower_case(json_text(condition[0]));
  if (operation == "content-length-range") return add_range(policy, condition[1], condition[2]);
  if (operation != "eq" && operation != "starts-with") throw invalid("there is no operation \"" + operation + '"');
  const std::string field = platform::lower_case(json_text(condition[1]));
  if (!field.starts_with('$')) throw invalid("the field in a condition must start with $");
  std::string value = json_text(condition[2]);
  policy.conditions.push_back({field.substr(1), std::move(value), operation == "starts-with"});
}

bool holds(const FormPolicy::Condition& condition, std::string_view value) {
  if (!condition.is_prefix) return value == condition.value;
  if (!value.starts_with(condition.value)) return false;
  // A browser takes the last of a list of types, so each must pass.
  return condition.field != "content-type" || std::ranges::all_of(platform::split_list(value, ','), [&](auto type) {
           return type.starts_with(condition.value);
         });
}

bool needs_condition(std::string_view field) {
  return field != "policy" && field != "x-amz-signature" && field != "signature" && field != "awsaccesskeyid" &&
         !field.starts_with("x-ignore-");
}

}  // namespace

FormPolicy FormPolicy::parse(std::string_view base64) {
  std::string unwrapped(base64);
  std::erase_if(unwrapped, [](char letter) { return letter == '\r' || letter == '\n'; });
  const auto text = platform::from_base64(unwrapped);
  if (!text) throw invalid("it is not in base64");
  const Json document = Json::parse(as_strict_json(*text), nullptr, /*allow_exceptions=*/false);
  if (!document.is_object()) throw invalid("it is not a JSON object");
  const auto expiration = document.find("expiration");
  const auto conditions = document.find("conditions");
  if (expiration == document.end() || !expiration->is_string()) throw invalid("it has no expiration");
  if (conditions == document.end() || !conditions->is_array()) throw invalid("it has no list of conditions");
  if (document.size() != 2) throw invalid("it has more than an expiration and conditions");

  const auto expires_at = platform::parse_iso_date(json_text(*expiration));
  if (!expires_at) throw invalid("the expiration must be like 2026-12-25T12:00:00.000Z");
  FormPolicy policy{std::chrono::floor<std::chrono::seconds>(*expires_at)};
  for (const Json& condition : *conditions) add_condition(policy, condition);
  return policy;
}

void FormPolicy::check(const Fields& fields, platform::Seconds now) const {
  if (now >= expires_at) throw denied("Policy expired.");
  for (const Condition& condition : conditions) {
    if (holds(condition, find(fields, condition.field).value_or(""))) continue;
    throw denied(std::string("Policy Condition failed: [\"") + (condition.is_prefix ? "starts-with" : "eq") +
                 "\", \"$" + condition.field + "\", \"" + condition.value + "\"]");
  }
  for (const auto& [name, value] : fields) {
    if (needs_condition(name) && std::ranges::count(conditions, name, &Condition::field) == 0) {
      throw denied("Extra input fields: " + name);
    }
  }
}

}  // namespace crowfly::gateway::api
