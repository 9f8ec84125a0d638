#include "gateway/api/authorise.h"
#include "gateway/api/conditions.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr int64_t kMaxRetentionYears = 100;
constexpr int64_t kMaxRetentionDays = 36'500;

RetentionMode mode_in(const XmlFields& fields) {
  if (const auto mode = mode_named(fields.word("Mode").value_or(""))) return *mode;
  throw malformed_xml("Mode must be GOVERNANCE or COMPLIANCE");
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

Task<Lock> read_lock(Call& call, const S3Services& services) {
  const Resolved resolved = co_await look_up(services.objects, object_named(call));
  if (!resolved.bucket.has_object_lock) throw bucket_has_no_lock();
  co_return resolved.object.metadata.lock;
}

Error has_no(const std::string& what) {
  return {Code::no_such_object_lock_configuration, "The specified object does not have a " + what + "."};
}

}  // namespace

Task<> get_object_lock_configuration(Call& call, const S3Services& services) {
  const Bucket bucket = co_await services.objects.find_bucket(call.bucket);
  if (!bucket.has_object_lock) {
    throw bucket_error(call, Code::object_lock_configuration_not_found,
                       "Object Lock configuration does not exist for this bucket");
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

Task<> put_object_lock_configuration(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  co_await services.objects.set_object_lock(call.bucket, parse_configuration(body));
  call.respond({200});
}

Task<> get_object_retention(Call& call, const S3Services& services) {
  const Lock lock = co_await read_lock(call, services);
  if (!lock.retention) throw has_no("retention");
  XmlReply reply("Retention");
  reply.add("Mode", name_of_mode(lock.retention->mode));
  reply.add("RetainUntilDate", platform::iso_date(lock.retention->until));
  call.respond(reply.response());
}

Task<> put_object_retention(Call& call, const S3Services& services) {
  const ObjectName name = object_named(call);
  const bool bypass = bypasses_governance(call.headers);
  const std::string body = co_await read_text(call);
  Lock lock;
  lock.retention = parse_retention(body);
  co_await require_lock(call, lock);
  const auto version = co_await services.objects.set_retention(name, lock.retention, bypass);
  respond_with_version(call, {200}, version);
}

Task<> get_object_legal_hold(Call& call, const S3Services& services) {
  const Lock lock = co_await read_lock(call, services);
  if (!lock.legal_hold) throw has_no("legal hold");
  XmlReply reply("LegalHold");
  reply.add("Status", *lock.legal_hold ? "ON" : "OFF");
  call.respond(reply.response());
}

Task<> put_object_legal_hold(Call& call, const S3Services& services) {
  const ObjectName name = object_named(call);
  const std::string body = co_await read_text(call);
  Lock lock;
  lock.legal_hold = parse_legal_hold(body);
  co_await require_lock(call, lock);
  const auto version = co_await services.objects.set_legal_hold(name, *lock.legal_hold);
  respond_with_version(call, {200}, version);
}

}  // namespace crowfly::gateway::api
