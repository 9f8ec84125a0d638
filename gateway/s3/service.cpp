#include "gateway/s3/service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <random>

#include "gateway/s3/checksums.h"
#include "gateway/s3/errors.h"
#include "gateway/s3/routes.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr size_t kMaxFields = 500;

// HTTP gives a repeated header the meaning of one with a list.
Fields merged(const Fields& headers) {
  Fields fields;
  fields.reserve(headers.size());
  for (const auto& header : headers) {
    const auto same =
        std::find_if(fields.begin(), fields.end(), [&](const auto& one) { return one.first == header.first; });
    if (same == fields.end()) {
      fields.push_back(header);
    } else {
      same->second.append(",").append(header.second);
    }
  }
  return fields;
}

// A presigned URL carries in its query the headers that whoever uses it could not know to send.
void add_headers_in_query(Call& call) {
  static constexpr std::string_view kOfTheSignature[] = {"x-amz-algorithm", "x-amz-credential", "x-amz-expires",
                                                         "x-amz-signature", "x-amz-signedheaders"};
  for (const auto& [given, value] : call.query) {
    if (!boost::algorithm::istarts_with(given, "x-amz-") && given != "content-type" && given != "content-md5") continue;
    const std::string name = boost::algorithm::to_lower_copy(given);
    if (std::count(std::begin(kOfTheSignature), std::end(kOfTheSignature), name) > 0) continue;
    // SDKs presign a PUT before there is a body, and so put in the checksum of none.
    if (name == "x-amz-sdk-checksum-algorithm" || is_checksum_of_nothing(name, value)) continue;
    const auto sent = call.header(name);
    if (!sent) {
      call.headers.emplace_back(name, value);
    } else if (*sent != value && name.starts_with("x-amz-")) {
      throw invalid_argument(name, value, "The query and the headers give different values for " + name + ".");
    }
  }
}

void parse_and_authenticate(Call& call, http::Target target) {
  const http::Request& request = call.exchange.request();
  if (request.headers.size() + target.query.size() > kMaxFields) {
    throw Error(Code::header_section_too_large, "A request has at most 500 headers and parameters.");
  }
  call.signature = auth::authenticate(request, target, call.services.root_key, http::now());
  const size_t slash = std::min(target.path.size(), target.path.find('/', 1));
  call.bucket = target.path.substr(1, slash - 1);
  call.key = target.path.substr(std::min(target.path.size(), slash + 1));
  call.query = std::move(target.query);
  call.headers = merged(request.headers);
  add_headers_in_query(call);
}

}  // namespace

Service::Service(Services services)
    : services_(std::move(services)), next_request_id_(uint64_t{std::random_device{}()} << 32) {}

std::string Service::new_request_id() { return fmt::format("{:016X}", next_request_id_++); }

Task<> Service::serve(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  Call call{services_, exchange, new_request_id()};
  std::string_view operation = "Unknown";
  std::string path;
  try {
    http::Target target = http::Target::parse(request.target);
    path = target.path;
    if (path == "/_crowfly/health" && (request.method == "GET" || request.method == "HEAD")) {
      operation = "Health";
      call.respond({200, {{"Content-Type", "text/plain"}}, "ok\n"});
    } else {
      parse_and_authenticate(call, std::move(target));
      const Route& route = find_route(request.method, call);
      check_route(route, call);
      operation = route.name;
      co_await route.operation(call);
    }
  } catch (const http::Disconnected& error) {
    spdlog::debug("{} {} {}: {}", call.request_id, operation, sigv4::encode_path(path), error.what());
  } catch (...) {
    const Error error = to_error(std::current_exception());
    http::Response response = error_response(error, path, call.request_id);
    const bool is_our_fault = response.status >= 500 && error.code() != Code::not_implemented;
    if (is_our_fault || exchange.has_started_response()) {
      spdlog::warn("{} {} {}: {}", call.request_id, operation, sigv4::encode_path(path), error.what());
    }
    call.status = response.status;
    if (!exchange.has_started_response()) call.respond(std::move(response));
  }
  services_.metrics.count_request(operation, call.status);
  if (spdlog::should_log(spdlog::level::debug)) {
    spdlog::debug("{} {} {} {}", call.request_id, operation, sigv4::encode_path(path), call.status);
  }
}

http::Response Service::refusal(const Error& error) {
  const std::string request_id = new_request_id();
  http::Response response = error_response(error, "", request_id);
  response.headers.emplace_back("x-amz-request-id", request_id);
  services_.metrics.count_request("Unknown", response.status);
  return response;
}

}  // namespace crowfly::gateway::s3
