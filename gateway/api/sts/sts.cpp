#include <array>

#include "gateway/access/policy/policy_check.h"
#include "gateway/api/authorise.h"
#include "gateway/api/callers.h"
#include "gateway/api/honoured.h"
#include "gateway/api/sts/handlers.h"
#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

using std::chrono::seconds;

constexpr size_t kMaxBodyBytes = 32 << 10;
constexpr size_t kMaxSessionPolicyBytes = 4 << 10;  // Each request carries it, in the token.
constexpr size_t kMaxLabelBytes = 64;
constexpr seconds kShortestSession = std::chrono::minutes(15);
constexpr seconds kUsualSession = std::chrono::hours(1);
constexpr seconds kLongestSession = std::chrono::hours(12);

XmlElement& in_sts_namespace(XmlElement& element) {
  element.set_attribute("xmlns", "https://sts.amazonaws.com/doc/2011-06-15/");
  return element;
}

// It is read before its sender is known, since the signature covers it.
Task<std::string> read_form(http::Exchange& exchange) {
  std::string body;
  std::array<std::byte, 4096> buffer{};
  while (true) {
    const size_t bytes = co_await exchange.read(buffer);
    if (bytes == 0) co_return body;
    body.append(platform::chars_of(std::span(buffer).first(bytes)));
    if (body.size() > kMaxBodyBytes) throw Error(Code::validation_error, "An STS request's body is at most 32 KiB.");
  }
}

// One that is empty is left out. An empty policy is not, or a variable that was not set would give every right.
Fields parameters_of(const Call& call, const std::string& body) {
  Fields parameters = http::Target::parse("/?" + body).query;
  parameters.insert(parameters.end(), call.query.begin(), call.query.end());
  std::erase_if(parameters, [](const auto& one) { return one.second.empty() && one.first != "Policy"; });
  std::ranges::sort(parameters);
  const auto twice =
      std::ranges::adjacent_find(parameters, [](const auto& a, const auto& b) { return a.first == b.first && a != b; });
  if (twice != parameters.end()) throw Error(Code::validation_error, twice->first + " is given twice.");
  return parameters;
}

std::string label(std::string_view text, const std::string& what) {
  const auto is_allowed = [](unsigned char letter) {
    return letter < 0x80 &&
           (std::isalnum(letter) != 0 || std::string_view("_+=,.@-").find(letter) != std::string_view::npos);
  };
  if (!text.empty() && text.size() <= kMaxLabelBytes && std::ranges::all_of(text, is_allowed)) return std::string(text);
  throw Error(Code::validation_error, what + " must be 1 to 64 letters, digits and _ + = , . @ -");
}

seconds duration_in(const Fields& parameters) {
  const auto given = find(parameters, "DurationSeconds");
  if (!given) return kUsualSession;
  const seconds asked(std::min<uint64_t>(platform::parse_number(*given).value_or(0), INT32_MAX));
  if (asked >= kShortestSession && asked <= kLongestSession) return asked;
  throw Error(Code::validation_error, "DurationSeconds must be from 900 to 43200.");
}

// To pass over one of these would give a key that can do more, or asks for less proof, than its caller believes.
void refuse_unbuilt(const Fields& parameters) {
  static const Names kUnbuilt{"PolicyArns.*",       "Tags.*",       "TransitiveTagKeys.*",
                              "ProvidedContexts.*", "SerialNumber", "TokenCode"};
  for (const auto& [name, value] : parameters) {
    if (has_name(kUnbuilt, name))
      throw not_implemented("the parameter " + name.substr(0, name.find('.')) + " of AssumeRole");
    if (name != "Policy" && platform::lower_case(name) == "policy")
      throw Error(Code::validation_error, "The parameter " + name + " must be spelt Policy.");
  }
}

std::string session_arn(const access::Caller& caller, const auth::Session& session) {
  return "arn:aws:sts::" + caller.account.number + ":assumed-role/" + session.role + '/' + session.name;
}

Task<> assume_role(Call& call, const StsServices& services, const Fields& parameters, XmlElement result) {
  const access::Caller& parent = *call.caller;
  if (parent.temporary) throw Error(Code::access_denied, "Access Denied: a temporary key cannot assume a role.");
  require_may_assume_role(call);
  refuse_unbuilt(parameters);
  auth::Session session = auth::Session::under(parent.key, parent.edition);
  // MinIO's clients send neither.
  const std::string_view role_arn = find(parameters, "RoleArn").value_or("role");
  session.role = label(role_arn.substr(role_arn.find_last_of(":/") + 1).substr(0, kMaxLabelBytes), "The role's name");
  session.name = label(find(parameters, "RoleSessionName").value_or("session"), "RoleSessionName");
  session.issued_at = wall_time();
  const WallTime parent_ends =
      call.is_by_old_secret ? std::min(parent.old_until, parent.expires_at) : parent.expires_at;
  session.expires_at = seconds_of(std::min<WallTime>(session.issued_at + duration_in(parameters), parent_ends));
  if (const auto policy = find(parameters, "Policy")) {
    if (policy->size() > kMaxSessionPolicyBytes)
      throw Error(Code::validation_error, "A session policy is at most 4 KiB.");
    session.policy = *policy;
    auto named = access::check_policy(access::Policy::for_key(session.policy), std::nullopt);
    co_await services.directory.require_known(std::move(named));
  }
  const std::string expiration = platform::iso_date(session.expires_at);
  call.audit_detail = session.key.id + " for " + session.name + " until " + expiration + ' ' + session.policy;

  XmlElement credentials = result.add("Credentials");
  credentials.add("AccessKeyId", session.key.id);
  credentials.add("SecretAccessKey", session.key.secret);
  credentials.add("SessionToken", auth::seal_token(services.keyring, session));
  credentials.add("Expiration", expiration);
  XmlElement user = result.add("AssumedRoleUser");
  user.add("AssumedRoleId", parent.key.id + ':' + session.name);
  user.add("Arn", session_arn(parent, session));
}

void get_caller_identity(const access::Caller& caller, XmlElement result) {
  const auto& temporary = caller.temporary;
  result.add("Arn", temporary ? session_arn(caller, temporary->session) : access::arn_of(caller));
  result.add("UserId", temporary ? caller.key.id + ':' + temporary->session.name : caller.key.id);
  result.add("Account", caller.account.number);
}

Code sts_code(Code code) {
  if (code == Code::invalid_access_key_id || code == Code::invalid_token)
    return protocol::WireCode{403, "InvalidClientTokenId"};
  if (code == Code::expired_token) return protocol::WireCode{403, Code::expired_token.name};
  if (code == Code::malformed_policy) return protocol::WireCode{400, "MalformedPolicyDocument"};
  return code;
}

}  // namespace

Task<> serve_sts(Call& call, const StsServices& services) {
  const std::string body = co_await read_form(call.exchange);
  const Fields parameters = parameters_of(call, body);
  const std::string action(find(parameters, "Action").value_or(""));
  const bool assumes = action == "AssumeRole";
  call.only_reads = !assumes;
  if (!assumes && action != "GetCallerIdentity") {
    throw Error(Code::invalid_action,
                "Crowfly has no action \"" + action + "\". Of STS, it has AssumeRole and GetCallerIdentity.");
  }
  call.operation = assumes ? "AssumeRole" : "GetCallerIdentity";
  const http::Target target = http::Target::parse(call.exchange.request().target);
  co_await catch_up(call.authority);  // The client may have taken its time.
  co_await identify_sts(call, target, body);
  co_await authorise(call);
  call.exchange.claim_slot(call.share().member);

  XmlReply reply((action + "Response").c_str(), /*in_s3_namespace=*/false);
  const XmlElement result = in_sts_namespace(reply).add((action + "Result").c_str());
  if (assumes) {
    co_await assume_role(call, services, parameters, result);
  } else {
    get_caller_identity(*call.caller, result);
  }
  reply.add("ResponseMetadata").add("RequestId", call.request_id);
  http::Response response = reply.response();
  response.headers.emplace_back("Cache-Control", "no-store");
  call.respond(std::move(response));
}

http::Response sts_error_response(const Error& error, const std::string& request_id) {
  const Code code = sts_code(error.code());
  XmlReply reply("ErrorResponse", /*in_s3_namespace=*/false);
  XmlElement element = in_sts_namespace(reply).add("Error");
  element.add("Type", code.status >= 500 ? "Receiver" : "Sender");
  element.add("Code", code.name);
  element.add("Message", legible(error.what()));
  reply.add("RequestId", request_id);
  http::Response response = reply.response();
  response.status = code.status;
  return response;
}

}  // namespace crowfly::gateway::api
