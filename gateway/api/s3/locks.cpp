#include "gateway/api/s3/locks.h"

#include "gateway/api/conditions.h"
#include "gateway/api/operations.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/versions.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kModeHeader = "x-amz-object-lock-mode";
constexpr const char* kUntilHeader = "x-amz-object-lock-retain-until-date";
constexpr const char* kHoldHeader = "x-amz-object-lock-legal-hold";
constexpr int64_t kMaxRetentionYears = 100;
constexpr int64_t kMaxRetentionDays = 36'500;

const char* name_of_mode(RetentionMode mode) { return mode == RetentionMode::governance ? "GOVERNANCE" : "COMPLIANCE"; }

std::optional<RetentionMode> mode_named(std::string_view name) {
  for (const RetentionMode mode : {RetentionMode::governance, RetentionMode::compliance}) {
    if (name == name_of_mode(mode)) return mode;
  }
  return std::nullopt;
}

RetentionMode mode_in(const XmlFields& fields) {
  if (const auto mode = mode_named(fields.word("Mode").value_or(""))) return *mode;
  throw malformed_xml("Mode must be GOVERNANCE or COMPLIANCE");
}

WallTime in_the_future(std::string_view name, WallTime until) {
  if (until > wall_time()) return until;
  throw invalid_argument(name, platform::iso_date(until), "The retain until date must be in the future!");
}

// An empty one removes the retention.
std::optional<Retention> parse_retention(const std::string& body) {
  const XmlRequest request(body, "Retention");
  const XmlFields fields(request.root(), {"Mode", "RetainUntilDate"});
  const auto until = fields.date("RetainUntilDate");
  if (!until && !fields.has("Mode")) return std::nullopt;
  const RetentionMode mode = mode_in(fields);
  if (!until) throw malformed_xml("a Mode needs a RetainUntilDate");
  return Retention{mode, in_the_future("RetainUntilDate", *until)};
}

bool parse_legal_hold(const std::string& body) {
  const XmlRequest request(body, "LegalHold");
  if (const auto is_on = XmlFields(request.root(), {"Status"}).choice("Status", "ON", "OFF")) return *is_on;
  throw malformed_xml("LegalHold needs a Status");
}

std::optional<DefaultRetention> parse_configuration(const std::string& body) {
  const XmlRequest request(body, "ObjectLockConfiguration");
  const XmlFields configuration(request.root(), {"ObjectLockEnabled", "Rule"});
  if (configuration.word("ObjectLockEnabled") != "Enabled") throw malformed_xml("ObjectLockEnabled must be Enabled");
  if (!configuration.has("Rule")) return std::nullopt;
  const XmlFields rule(configuration.required("Rule"), {"DefaultRetention"});
  const XmlFields fields(rule.required("DefaultRetention"), {"Mode", "Days", "Years"});
  DefaultRetention retention{mode_in(fields)};
  const auto days = fields.integer("Days");
  const auto years = fields.integer("Years");
  if (days.has_value() == years.has_value()) throw malformed_xml("DefaultRetention needs either Days or Years");
  const int64_t period = days ? *days : *years;
  if (period <= 0 || period > (days ? kMaxRetentionDays : kMaxRetentionYears)) {
    throw Error(Code::invalid_retention_period, "A default retention is 1 to 36,500 days, or 1 to 100 years.");
  }
  (days ? retention.days : retention.years) = period;
  return retention;
}

Task<Lock> read_lock(Call& call) {
  const ObjectName name = object_named(call);
  const Selection all;
  const Resolved resolved = co_await call.services.catalog.objects.resolve(name, all, /*with_layout=*/false);
  if (!resolved.bucket.has_object_lock) throw bucket_has_no_lock();
  co_return resolved.object.metadata.lock;
}

Error has_no(const std::string& what) {
  return {Code::no_such_object_lock_configuration, "The specified object does not have a " + what + "."};
}

void respond_to_change(Call& call, std::optional<VersionId> version) {
  http::Response response;
  add_version(response.headers, version);
  call.respond(std::move(response));
}

}  // namespace

Lock lock_in(const Fields& headers) {
  Lock lock;
  if (const auto hold = find(headers, kHoldHeader)) {
    if (*hold != "ON" && *hold != "OFF") throw invalid_argument(kHoldHeader, *hold, "A legal hold is ON or OFF.");
    lock.legal_hold = *hold == "ON";
  }
  const auto mode_given = find(headers, kModeHeader);
  const auto until_given = find(headers, kUntilHeader);
  if (!mode_given && !until_given) return lock;
  if (!mode_given || !until_given) {
    throw invalid_argument(mode_given ? kUntilHeader : kModeHeader, "",
                           std::string(kUntilHeader) + " and " + kModeHeader + " must both be supplied");
  }
  const auto mode = mode_named(*mode_given);
  if (!mode) throw invalid_argument(kModeHeader, *mode_given, "The mode must be GOVERNANCE or COMPLIANCE.");
  const auto until = platform::parse_iso_date(*until_given);
  if (!until)
    throw invalid_argument(kUntilHeader, *until_given,
                           "The retain until date must be in ISO 8601 format, before 10000.");
  lock.retention = {*mode, in_the_future(kUntilHeader, *until)};
  return lock;
}

void add_lock(Fields& headers, const Lock& lock) {
  if (lock.legal_hold) headers.emplace_back(kHoldHeader, *lock.legal_hold ? "ON" : "OFF");
  if (!lock.retention) return;
  headers.emplace_back(kModeHeader, name_of_mode(lock.retention->mode));
  headers.emplace_back(kUntilHeader, platform::iso_date(lock.retention->until));
}

bool bypasses_governance(const Call& call) { return flag_in(call.headers, "x-amz-bypass-governance-retention"); }

Task<> get_object_lock_configuration(Call& call) {
  const Bucket bucket = co_await call.services.catalog.objects.find_bucket(call.bucket);
  if (!bucket.has_object_lock) {
    throw Error(Code::object_lock_configuration_not_found, "Object Lock configuration does not exist for this bucket",
                {{"BucketName", call.bucket}});
  }
  XmlReply reply("ObjectLockConfiguration");
  reply.add("ObjectLockEnabled", "Enabled");
  if (const auto& retention = bucket.default_retention) {
    XmlElement element = reply.add("Rule").add("DefaultRetention");
    element.add("Mode", name_of_mode(retention->mode));
    element.add_number(retention->days > 0 ? "Days" : "Years", retention->days + retention->years);
  }
  call.respond(reply.response());
}

Task<> put_object_lock_configuration(Call& call) {
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  co_await call.services.catalog.objects.set_object_lock(call.bucket, parse_configuration(body));
  call.respond({200});
}

Task<> get_object_retention(Call& call) {
  const Lock lock = co_await read_lock(call);
  if (!lock.retention) throw has_no("retention");
  XmlReply reply("Retention");
  reply.add("Mode", name_of_mode(lock.retention->mode));
  reply.add("RetainUntilDate", platform::iso_date(lock.retention->until));
  call.respond(reply.response());
}

Task<> put_object_retention(Call& call) {
  const ObjectName name = object_named(call);
  const bool bypass = bypasses_governance(call);
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const auto version = co_await call.services.catalog.objects.set_retention(name, parse_retention(body), bypass);
  respond_to_change(call, version);
}

Task<> get_object_legal_hold(Call& call) {
  const Lock lock = co_await read_lock(call);
  if (!lock.legal_hold) throw has_no("legal hold");
  XmlReply reply("LegalHold");
  reply.add("Status", *lock.legal_hold ? "ON" : "OFF");
  call.respond(reply.response());
}

Task<> put_object_legal_hold(Call& call) {
  const ObjectName name = object_named(call);
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const auto version = co_await call.services.catalog.objects.set_legal_hold(name, parse_legal_hold(body));
  respond_to_change(call, version);
}

}  // namespace crowfly::gateway::api
