#include "gateway/api/s3/versions.h"

#include "gateway/api/operations.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/encryption.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

Versioning parse_versioning(const std::string& body) {
  const XmlRequest request(body, "VersioningConfiguration");
  const XmlFields fields(request.root(), {"Status", "MfaDelete", "MFADelete"});
  for (const char* name : {"MfaDelete", "MFADelete"}) {
    if (fields.choice(name, "Enabled", "Disabled").value_or(false)) throw not_implemented("MFA delete");
  }
  const auto enabled = fields.choice("Status", "Enabled", "Suspended");
  if (!enabled) throw Error(Code::illegal_versioning_configuration, "The versioning Status must be specified.");
  return *enabled ? Versioning::enabled : Versioning::suspended;
}

}  // namespace

VersionId parse_version(std::string_view parameter, std::string_view text) {
  if (const auto version = version_from_text(text)) return *version;
  throw invalid_argument(parameter, text, "Invalid version id specified");
}

ObjectName object_named(const Call& call) {
  ObjectName name{call.bucket, call.key};
  if (const auto version = call.parameter("versionId")) name.version = parse_version("versionId", *version);
  return name;
}

void add_version(Fields& headers, std::optional<VersionId> version, const char* name) {
  if (version) headers.emplace_back(name, to_text(*version));
}

void add_expiry(Fields& headers, const std::optional<Expiry>& expiry) {
  if (!expiry) return;
  headers.emplace_back("x-amz-expiration", "expiry-date=\"" + platform::http_date(seconds_of(expiry->at)) +
                                               "\", rule-id=\"" + sigv4::encode_path(expiry->rule) + '"');
}

void add_stored(Fields& headers, const Stored& stored) {
  if (stored.version != kNullVersion) add_version(headers, stored.version);
  add_expiry(headers, stored.expiry);
  add_encryption(headers, stored.encryption);
}

Task<> get_bucket_versioning(Call& call) {
  const Bucket bucket = co_await call.services.catalog.objects.find_bucket(call.bucket);
  XmlReply reply("VersioningConfiguration");
  if (bucket.versioning != Versioning::never) {
    reply.add("Status", bucket.versioning == Versioning::enabled ? "Enabled" : "Suspended");
  }
  call.respond(reply.response());
}

Task<> put_bucket_versioning(Call& call) {
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  co_await call.services.catalog.objects.set_versioning(call.bucket, parse_versioning(body));
  call.respond({200});
}

}  // namespace crowfly::gateway::api
