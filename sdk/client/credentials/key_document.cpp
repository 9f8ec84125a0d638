#include "sdk/client/credentials/key_document.h"

#include <fmt/core.h>

#include "layout/error.h"
#include "protocol/json.h"

namespace crowfly::client::credentials {
namespace {

using protocol::Json;

Json object_in(std::string_view json) try {
  Json document = protocol::parse_json(json);
  if (!document.is_object()) throw Error(ErrorKind::protocol, "its answer is not a JSON object");
  return document;
} catch (const layout::FormatError& error) {
  throw Error(ErrorKind::protocol, fmt::format("its answer cannot be read: {}", error.what()));
}

std::optional<std::string> optional_field(const Json& document, const char* name) {
  const auto field = document.find(name);
  if (field == document.end() || field->is_null()) return std::nullopt;
  if (!field->is_string()) throw Error(ErrorKind::protocol, fmt::format("{} in its answer is not a string", name));
  return field->get<std::string>();
}

std::string required_field(const Json& document, const char* name) {
  std::string value = optional_field(document, name).value_or("");
  if (value.empty()) throw Error(ErrorKind::protocol, fmt::format("its answer has no {}", name));
  return value;
}

Fetched keys_in_document(const Json& document, const char* token_name) {
  Fetched fetched;
  fetched.keys.access_key = required_field(document, "AccessKeyId");
  fetched.keys.secret_key = required_field(document, "SecretAccessKey");
  fetched.keys.session_token = optional_field(document, token_name).value_or("");
  if (const auto time = optional_field(document, "Expiration")) fetched.expiry = parse_expiry(*time, "Expiration");
  return fetched;
}

}  // namespace

Fetched read_process_output(std::string_view json) {
  const Json document = object_in(json);
  if (document.value("Version", Json()) != 1) {
    throw Error(ErrorKind::protocol, "its answer must have \"Version\": 1");
  }
  return keys_in_document(document, "SessionToken");
}

Fetched read_container_reply(std::string_view json) {
  const Json document = object_in(json);
  required_field(document, "Expiration");
  return keys_in_document(document, "Token");
}

}  // namespace crowfly::client::credentials
