#include "gateway/api/call.h"

#include <algorithm>

#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxKeyBytes = 1024;

}  // namespace

std::optional<uint64_t> Call::number(std::string_view name, uint64_t least, uint64_t most) const {
  const auto given = parameter(name);
  if (!given || given->empty()) return std::nullopt;
  const auto value = platform::parse_number(*given);
  if (value && *value >= least && *value <= most) return value;
  throw invalid_argument(
      name, *given,
      std::string(name) + " must be an integer from " + std::to_string(least) + " to " + std::to_string(most) + ".");
}

std::string Call::object_url() const {
  const http::Request& request = exchange.request();
  const std::string path = sigv4::encode_path((bucket_is_in_host ? "" : '/' + bucket) + '/' + key);
  const std::string host = platform::as_text(find(request.headers, "host").value_or(""));
  const auto forwarded = find(request.headers, "x-forwarded-proto");
  const bool is_https = forwarded == "https" || (request.over_tls && forwarded != "http");
  return host.empty() ? path : (is_https ? "https://" : "http://") + host + path;
}

void Call::start_again() {
  bucket.id = {};
  signature = {};
  caller.reset();
  rules.reset();
  is_optimistic = is_by_old_secret = false;
  audit_detail.clear();
}

void Call::respond(http::Response response, std::optional<uint64_t> length) {
  status = response.status;
  response.headers.emplace_back("x-amz-request-id", request_id);
  response.headers.insert(response.headers.end(), reply_headers.begin(), reply_headers.end());
  exchange.respond(std::move(response), length);
}

Scope scope_of(const Call& call) {
  if (call.bucket == "_crowfly" && !call.bucket_is_in_host) return Scope::crowfly;
  if (!call.key.empty()) return Scope::object;
  return call.bucket.empty() ? Scope::service : Scope::bucket;
}

Fields merged(const Fields& headers) {
  Fields fields;
  fields.reserve(headers.size());
  for (const auto& header : headers) {
    const auto same = std::ranges::find(fields, header.first, &Fields::value_type::first);
    if (same == fields.end()) {
      fields.push_back(header);
    } else {
      same->second.append(",").append(header.second);
    }
  }
  return fields;
}

Error bucket_error(const Call& call, Code code, const std::string& message) {
  return {code, message, {{"BucketName", call.bucket}}};
}

void check_key(const std::string& key) {
  if (key.size() > kMaxKeyBytes) throw Error(Code::key_too_long, "Your key is too long: the limit is 1,024 bytes.");
  if (key.empty() || !platform::is_text(key))
    throw Error(Code::invalid_argument, "A key must be UTF-8 without NUL, and not empty.");
}

}  // namespace crowfly::gateway::api
