#include "gateway/api/payload.h"
#include "gateway/api/s3/cors_rules.h"
#include "gateway/api/s3/handlers.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kSetting = "cors";
constexpr size_t kMaxDocumentBytes = 64 << 10;
constexpr std::string_view kMethodHeader = "access-control-request-method";

}  // namespace

// False if the bucket has no rules, or does not exist: the caller is not yet known, and may not be told which.
Task<bool> add_cors_headers(Call& call, const S3Services& services) {
  std::optional<std::string> stored;
  try {
    stored = co_await services.objects.get_setting(call.bucket, kSetting);
  } catch (const Error& error) {
    if (error.code() != Code::no_such_bucket) throw;
  }
  if (!stored) co_return false;
  const CorsRequest request{*call.header("origin"), call.header(kMethodHeader).value_or(call.method()),
                            call.header("access-control-request-headers").value_or("")};
  for (auto& header : cors_headers(parse_cors_rules(*stored), request)) call.reply_headers.push_back(std::move(header));
  call.reply_headers.emplace_back("Vary", "Origin, Access-Control-Request-Headers, Access-Control-Request-Method");
  co_return true;
}

Task<> preflight(Call& call, const S3Services& services) {
  if (!call.header("origin")) throw Error(Code::bad_request, "Insufficient information. Origin request header needed.");
  const std::string method(call.header(kMethodHeader).value_or(""));
  if (method.empty()) throw Error(Code::bad_request, "A preflight request needs Access-Control-Request-Method.");
  const bool has_rules = co_await add_cors_headers(call, services);
  if (!find(call.reply_headers, "Access-Control-Allow-Origin")) {
    throw Error(Code::access_forbidden,
                has_rules ? "CORSResponse: No rule of the bucket allows this origin, method and headers together."
                          : "CORSResponse: CORS is not enabled for this bucket.",
                {{"Method", method}, {"ResourceType", call.key.empty() ? "BUCKET" : "OBJECT"}});
  }
  call.respond({200});
}

Task<> get_bucket_cors(Call& call, const S3Services& services) {
  auto stored = co_await services.objects.get_setting(call.bucket, kSetting);
  if (!stored) throw bucket_error(call, Code::no_such_cors_configuration, "The CORS configuration does not exist");
  call.respond({200, {{"Content-Type", "application/xml"}}, std::move(*stored)});
}

Task<> put_bucket_cors(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  if (body.size() > kMaxDocumentBytes) {
    throw Error(Code::max_message_length_exceeded, "A CORS configuration is at most 64 KiB.");
  }
  const std::optional<std::string> rules = render_cors_rules(parse_cors_rules(body));
  co_await services.objects.put_setting(call.bucket, kSetting, rules);
  call.respond({200});
}

Task<> delete_bucket_cors(Call& call, const S3Services& services) {
  co_await services.objects.put_setting(call.bucket, kSetting, std::nullopt);
  call.respond({204});
}

}  // namespace crowfly::gateway::api
