#include "gateway/api/request_facts.h"

#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"

namespace crowfly::gateway::api {
namespace {

using access::Fact;
using Values = std::vector<std::string>;

Values values_of(std::optional<std::string_view> value) { return value ? Values{std::string(*value)} : Values(); }

Values write_header(const Fields& headers, const std::string& name) {
  const auto value = find(headers, name);
  if (!value || name != "x-amz-copy-source") return values_of(value);
  const ObjectName source = copy_source_in(*value);  // Or another spelling would get round a Deny.
  return {source.bucket + '/' + source.key};
}

Values flag_value(bool flag) { return {flag ? "true" : "false"}; }
Values date_value(WallTime time) {
  return {std::to_string(std::chrono::duration<double>(time.time_since_epoch()).count())};
}

// A URL of Version 2 does not say when it was signed. It counts as old, or it would get round a limit.
Values signature_age(const Call& call) {
  const WallTime signed_at = platform::parse_basic_date(call.signature.time).value_or(platform::Seconds());
  return {std::to_string(std::max<int64_t>(0, (call.arrived_at - signed_at).count()))};
}

Values of_caller(const Call& call, const access::Caller* known, Fact::Kind kind) {
  if (known == nullptr && kind == Fact::Kind::principal_type) return {"Anonymous"};
  if (known == nullptr) return kind == Fact::Kind::principal_account ? Values{"anonymous"} : Values();
  const access::Caller& caller = *known;
  switch (kind) {
    case Fact::Kind::principal_account:
      return {caller.account.number};
    case Fact::Kind::principal_arn:
      return {arn_of(caller)};
    case Fact::Kind::auth_type:
      return {call.need->kind == Need::Kind::form ? "POST"
              : call.signature.presigned          ? "REST-QUERY-STRING"
                                                  : "REST-HEADER"};
    case Fact::Kind::signature_version:
      return {std::string(call.signature.signer ? sigv4::kAlgorithm : "AWS")};
    case Fact::Kind::signature_age:
      return signature_age(call);
    case Fact::Kind::payload_hash:
      return {call.signature.payload_hash};
    case Fact::Kind::principal_type:
      return {caller.temporary ? "AssumedRole" : caller.role == access::Role::root ? "Account" : "User"};
    case Fact::Kind::token_issue_time:
      return caller.temporary ? date_value(caller.temporary->session.issued_at) : Values();
    case Fact::Kind::is_aws_service:
      return flag_value(false);
    default:
      return {caller.key.id};
  }
}

Values of_lock(const Lock& lock, Fact::Kind kind) {
  if (kind == Fact::Kind::legal_hold) return lock.legal_hold ? Values{*lock.legal_hold ? "ON" : "OFF"} : Values();
  if (!lock.retention) return {};
  if (kind == Fact::Kind::lock_mode) return {name_of_mode(lock.retention->mode)};
  if (kind == Fact::Kind::lock_until) return date_value(lock.retention->until);
  return {std::to_string(std::chrono::ceil<std::chrono::days>(lock.retention->until - wall_time()).count())};
}

}  // namespace

Values fact_of(const Call& call, const access::Caller* caller, const access::BucketAccess* bucket, const Ask& ask,
               const Fact& fact) {
  const Fields& headers = ask.headers != nullptr ? *ask.headers : call.headers;
  const auto request_tags = [&] { return ask.request_tags != nullptr ? *ask.request_tags : tags_in(headers); };
  Values values;
  switch (fact.kind) {
    case Fact::Kind::source_ip:
      return {call.exchange.request().peer};
    case Fact::Kind::secure_transport:
      return flag_value(call.is_over_tls());
    case Fact::Kind::tls_version:
      return call.is_over_tls() ? values_of(call.exchange.request().tls_version) : Values();
    case Fact::Kind::creates_object:
      return ask.creates_object ? flag_value(*ask.creates_object) : Values();
    case Fact::Kind::lock_mode:
    case Fact::Kind::lock_until:
    case Fact::Kind::lock_days_left:
    case Fact::Kind::legal_hold:
      return of_lock(ask.lock != nullptr ? *ask.lock : lock_in(headers), fact.kind);
    case Fact::Kind::time:
      return {std::to_string(platform::now().time_since_epoch().count())};
    case Fact::Kind::resource_account:
      return {bucket != nullptr ? bucket->owner.number : caller->account.number};
    case Fact::Kind::version_id:
      return ask.version ? Values{to_text(*ask.version)} : Values();
    case Fact::Kind::http_header:
      return values_of(find(call.exchange.request().headers, fact.name));
    case Fact::Kind::write_header:
      return write_header(headers, fact.name);
    case Fact::Kind::listing:
      if (ask.listing != nullptr) values = values_of(find(*ask.listing, fact.name));
      if (ask.listing != nullptr && values.empty() && fact.name == "prefix") values.emplace_back();
      return values;
    case Fact::Kind::existing_tag:
      return ask.existing_tags != nullptr ? values_of(find(*ask.existing_tags, fact.name)) : Values();
    case Fact::Kind::request_tag:
      return values_of(find(request_tags(), fact.name));
    case Fact::Kind::request_tag_keys:
      for (auto& [name, value] : request_tags()) values.push_back(std::move(name));
      return values;
    default:
      return of_caller(call, caller, fact.kind);
  }
}

}  // namespace crowfly::gateway::api
