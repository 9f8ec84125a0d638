#include "gateway/api/routing/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "daemon/log.h"
#include "gateway/api/callers.h"
#include "gateway/api/checksums.h"
#include "gateway/api/errors.h"
#include "gateway/monitoring/monitor.h"
#include "http/domains.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxFields = 500;

// A presigned URL carries in its query the headers that whoever uses it could not know to send.
void add_headers_in_query(Call& call) {
  static constexpr std::string_view kOfTheSignature[] = {"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Expires",
                                                         "X-Amz-Signature", "X-Amz-SignedHeaders"};
  for (const auto& [given, value] : call.query) {
    if (std::ranges::count(kOfTheSignature, given) > 0) continue;
    const std::string name = platform::lower_case(given);
    if (!name.starts_with("x-amz-") && given != "content-type" && given != "content-md5") continue;
    if (std::ranges::count(kOfTheSignature, name, platform::lower_case) > 0) continue;
    // SDKs presign a PUT before there is a body, and so put in the checksum of none. Unasked, that is a CRC.
    const bool is_an_sdks = name.starts_with("x-amz-checksum-crc") || call.parameter("x-amz-sdk-checksum-algorithm");
    if (name == "x-amz-sdk-checksum-algorithm" || (is_an_sdks && is_checksum_of_nothing(name, value))) continue;
    const auto sent = call.header(name);
    if (!sent) {
      call.headers.emplace_back(name, value);
    } else if (*sent != value && name.starts_with("x-amz-")) {
      throw invalid_argument(name, value, "The query and the headers give different values for " + name + ".");
    }
  }
}

// They must work without the term's lease, to find and mend what keeps that from being renewed.
bool is_for_operators(const Route& route) { return route.need.kind == Need::Kind::root || route.name == "ListDevices"; }

bool is_for_sts(const Call& call) { return call.need != nullptr && call.need->kind == Need::Kind::sts; }

// AWS's separate API for accounts. Its clients put the account's number before the host's name, where it looks like a
// bucket's, so a request could be taken for one on an object.
bool is_for_s3_control(const Call& call) {
  return call.header("x-amz-account-id") && call.exchange.request().target.find("/v20180820/") != std::string::npos;
}

// `path` is as it would be in a path-style request.
void parse(Call& call, const http::Target& target, const std::vector<std::string>& domains, std::string& path) {
  const http::Request& request = call.exchange.request();
  path = target.path;
  if (request.headers.size() + target.query.size() > kMaxFields) {
    throw Error(Code::header_section_too_large, "A request has at most 500 headers and parameters.");
  }
  call.query = target.query;
  call.headers = merged(request.headers);
  call.bucket = http::subdomain_in(call.header("host").value_or(""), domains);
  call.bucket_is_in_host = !call.bucket.empty();
  if (call.bucket_is_in_host) {
    if (!platform::is_text(call.bucket)) throw Error(Code::invalid_bucket_name, "The Host header must be UTF-8.");
    call.key = path.substr(1);
    path.insert(0, '/' + call.bucket);
  } else {
    const size_t slash = std::min(path.size(), path.find('/', 1));
    call.bucket = path.substr(1, slash - 1);
    call.key = path.substr(std::min(path.size(), slash + 1));
  }
}

// Whoever may not list a key does not learn whether it is there.
Error as_shown_to(Call& call, const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool is_of_the_key = call.rules && scope_of(call) == Scope::object && !call.header("x-amz-copy-source") &&
                               call.operation != "RenameObject";
    if (is_of_the_key && tells_of_absence(error) && !may_list(call, *call.rules, call.key)) {
      return denial(call, call.rules.get(), {call.need->action, call.key});
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is shown as it is
  }
  return to_error(thrown);
}

void audit(access::AuditLog& log, const Call& call, std::string_view path, std::string_view code) {
  const bool is_denial = call.status == 403 || call.is_partly_denied;
  const bool is_change = call.need != nullptr && call.need->is_audited && !call.only_reads;
  if (!is_denial && (!is_change || call.signature.access_key.empty())) return;
  log.add({is_denial, call.request_id, call.operation, call.exchange.request().peer, call.caller.get(), path,
           call.status, code, call.audit_detail});
}

}  // namespace

Service::Service(Options options, Families families)
    : options_(std::move(options)),
      families_(std::move(families)),
      next_request_id_(uint64_t{std::random_device{}()} << 32) {}

std::string Service::new_request_id() { return fmt::format("{:016X}", next_request_id_++); }

Task<> Service::handle(Call& call, const Route& route) {
  const auto with_its_services = [&]<class Services>(Task<> (*handler)(Call&, Services&)) {
    if constexpr (std::is_same_v<Services, Service>) {
      return handler(call, *this);
    } else {
      return handler(call, std::get<std::remove_const_t<Services>>(families_));
    }
  };
  return std::visit(with_its_services, route.handler);
}

Task<> Service::admit_and_handle(Call& call, const http::Target& target, const Route* route) {
  const bool is_proven_later = route != nullptr && (route->need.kind == Need::Kind::nothing ||
                                                    route->need.kind == Need::Kind::form || is_for_sts(call));
  if (!is_proven_later) co_await identify(call, target);
  if (route == nullptr && !call.caller) throw Error(Code::access_denied, "Access Denied: the request is not signed.");
  if (route == nullptr) throw no_route(call);
  check_form_of(*route, call);
  if (!is_proven_later) {
    drop_ignored_headers(call.headers, route->headers, route->only_reads());
    co_await authorise(call);
    check_headers(call, route->headers, call.headers, route->only_reads());
    call.exchange.claim_slot(call.share().member);
  }
  co_await handle(call, *route);
}

// Another gateway may have changed who may do what. Most requests catch up first. A read of an object is optimistic: it
// finds out from its own lookup, and so makes one round trip.
Task<> Service::run(Call& call, const http::Target& target, const Route* route) {
  if (route != nullptr && !is_for_operators(*route)) co_await options_.term_lease.confirm();
  std::exception_ptr refusal;
  if (route != nullptr && route->need.may_be_optimistic && options_.authority.device_events.is_caught_up()) {
    call.is_optimistic = true;
    try {
      co_return co_await admit_and_handle(call, target, route);
    } catch (const Outdated&) {  // NOLINT(bugprone-empty-catch): it begins again below
    } catch (const Error& error) {
      if (!call.is_optimistic || error.code() == Code::service_unavailable) throw;
      // Only a lookup finds that, and so the version is fresh.
      if (error.code() == Code::no_such_key && is_current(call)) throw;
      refusal = std::current_exception();
    }
  }
  co_await catch_up(options_.authority);
  if (refusal && is_current(call)) std::rethrow_exception(refusal);
  call.start_again();
  co_await admit_and_handle(call, target, route);
}

Task<const Route*> Service::choose_route(Call& call) {
  if (call.header("origin") && call.method() != "OPTIONS")
    co_await add_cors_headers(call, std::get<S3Services>(families_));
  add_headers_in_query(call);
  const Route* route = find_route(call);
  if (route != nullptr) call.need = &route->need;
  co_return route;
}

Task<> Service::run_checked_put(Call& call) {
  const http::Target target = http::Target::parse(call.exchange.request().target);
  std::string path;
  parse(call, target, options_.domains, path);
  const Route* route = co_await choose_route(call);
  if (route == nullptr || is_for_s3_control(call) || (route->name != "PutObject" && route->name != "UploadPart"))
    throw Error(Code::invalid_request, "Only a PutObject or an UploadPart can be checked.");
  co_await run(call, target, route);
}

Task<> Service::serve(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  Call call{options_.authority, exchange, new_request_id()};
  std::string path;
  std::string failure;
  std::string_view code;
  bool is_our_fault = false;
  const auto began = std::chrono::steady_clock::now();
  try {
    const http::Target target = http::Target::parse(request.target);
    parse(call, target, options_.domains, path);
    const Scope scope = scope_of(call);
    const bool only_reads = request.method == "GET" || request.method == "HEAD";
    if (scope == Scope::crowfly && call.key == "health" && only_reads) {
      call.operation = "Health";
      call.respond(health_reply());
    } else if (scope == Scope::crowfly && call.key == "ready" && only_reads) {
      call.operation = "Ready";
      const std::string why_not = co_await options_.health.unreadiness();
      call.respond(readiness_reply(why_not));
    } else if (is_for_s3_control(call)) {
      call.operation = "S3Control";
      // For this code, and not for NotImplemented, Terraform goes on to use S3's own operations for a bucket's tags.
      throw Error(Code::method_not_allowed, "Crowfly does not implement S3 Control; use S3's own operations.");
    } else {
      const Route* route = co_await choose_route(call);
      co_await run(call, target, route);
    }
  } catch (const http::Disconnected& error) {
    failure = error.what();
  } catch (...) {
    const Error error = as_shown_to(call, std::current_exception());
    code = error.code().name;
    if (error.code() == Code::insufficient_storage && call.rules && !call.rules->is_cache && !call.declines_to_wait())
      options_.shortages.note_refusal(call.rules->pool);
    http::Response response = is_for_sts(call) || is_for_s3_control(call)
                                  ? sts_error_response(error, call.request_id)
                                  : error_response(error, path, call.request_id);
    is_our_fault = (response.status >= 500 && error.code() != Code::not_implemented) || exchange.has_started_response();
    // The words of a refusal may repeat what the client sent, keys included.
    if (is_our_fault) failure = error.what();
    // Clients look for a bucket's region with a request that they expect to be refused. Any region will do to sign.
    if (response.status == 403 && scope_of(call) == Scope::bucket) {
      response.headers.emplace_back("x-amz-bucket-region", std::get<S3Services>(families_).region);
    }
    call.status = response.status;
    if (!exchange.has_started_response()) call.respond(std::move(response));
  }
  const auto time = std::chrono::steady_clock::now() - began;
  audit(options_.audit, call, path, code);
  options_.metrics.count_request(call.operation, call.status, time);
  daemon::log_request({call.request_id, call.operation, path, call.status, time, failure}, is_our_fault);
}

http::Response Service::refusal(const Error& error) {
  const std::string request_id = new_request_id();
  http::Response response = error_response(error, "", request_id);
  response.headers.emplace_back("x-amz-request-id", request_id);
  options_.metrics.count_request("Unknown", response.status);
  return response;
}

}  // namespace crowfly::gateway::api
