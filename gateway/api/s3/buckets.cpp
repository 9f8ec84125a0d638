#include "gateway/access/bucket_name.h"
#include "gateway/api/conditions.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/s3/tags.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

// S3's oldest region, where some calls behave as they always have.
constexpr std::string_view kClassicRegion = "us-east-1";
constexpr std::string_view kOldIreland = "EU";  // A location constraint, but not a region's name.
constexpr const char* kMfaDeleteSetting = "mfa-delete";
constexpr uint64_t kMaxBucketsListed = 10'000;

bool is_region_name(const std::string& name) {
  if (name == kOldIreland) return true;
  return name.size() <= 63 && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos;
}

// A cluster is in one place, and clients name their own default region unasked. So a region is only a label, which
// tools expect to read back.
void read_configuration(const std::string& body, NewBucket& bucket) {
  const XmlRequest request(body, "CreateBucketConfiguration");
  for (const pugi::xml_node setting : request.root()) {
    const std::string name(name_of(setting));
    if (name == "Tags") {
      bucket.settings.push_back(bucket_tags_setting(setting));
    } else if (name == "LocationConstraint") {
      if (is_region_name(setting.child_value())) bucket.region = setting.child_value();
    } else if (!name.empty()) {
      throw not_implemented("a bucket's " + name);
    }
  }
}

std::string region_of(const Bucket& bucket, const S3Services& services) {
  if (bucket.region == kOldIreland) return "eu-west-1";
  return bucket.region.empty() ? services.region : bucket.region;
}

// With whether it says that MFA delete is off.
std::pair<Versioning, bool> parse_versioning(const std::string& body) {
  const XmlRequest request(body, "VersioningConfiguration");
  const XmlFields fields(request.root(), {"Status", "MfaDelete", "MFADelete"});
  for (const char* name : {"MfaDelete", "MFADelete"}) {
    if (fields.choice(name, "Enabled", "Disabled").value_or(false)) throw not_implemented("MFA delete");
  }
  const auto enabled = fields.choice("Status", "Enabled", "Suspended");
  if (!enabled) throw Error(Code::illegal_versioning_configuration, "The versioning Status must be specified.");
  return {*enabled ? Versioning::enabled : Versioning::suspended, fields.has("MfaDelete") || fields.has("MFADelete")};
}

}  // namespace

Task<> list_buckets(Call& call, const S3Services& services) {
  const auto page = call.number("max-buckets", 1, kMaxBucketsListed);
  const std::function<bool(const Bucket&)> is_wanted = [region = call.text("bucket-region"),
                                                        &services](const Bucket& bucket) {
    return region.empty() || region == region_of(bucket, services);
  };
  const auto tenant = call.caller->reaches_all_data ? std::nullopt : std::optional(call.caller->tenant);
  auto buckets = co_await services.objects.list_buckets(tenant, call.text("prefix"), call.text("continuation-token"),
                                                        page.value_or(INT32_MAX) + 1, is_wanted);

  XmlReply reply("ListAllMyBucketsResult");
  reply.add_owner("Owner", call.owner());
  XmlElement list = reply.add("Buckets");
  if (page && buckets.size() > *page) {
    buckets.pop_back();
    reply.add("ContinuationToken", buckets.back().name);
  }
  for (const Bucket& bucket : buckets) {
    XmlElement entry = list.add("Bucket");
    entry.add("Name", bucket.name);
    entry.add("CreationDate", platform::iso_date(seconds_of(bucket.created_at)));
    entry.add("BucketRegion", region_of(bucket, services));
  }
  if (const auto prefix = call.parameter("prefix")) reply.add("Prefix", *prefix);
  call.respond(reply.response());
}

Task<> create_bucket(Call& call, const S3Services& services) {
  if (!access::is_bucket_name(call.bucket)) {
    throw bucket_error(
        call, Code::invalid_bucket_name,
        "A bucket's name is 3 to 63 lower-case letters, digits, dots and hyphens, formed like a host name.");
  }
  const std::string body = co_await read_text(call);
  NewBucket bucket{std::string(std::string_view(call.bucket))};
  if (!body.empty()) read_configuration(body, bucket);
  bucket.has_object_lock = flag_in(call.headers, "x-amz-bucket-object-lock-enabled");
  const bool asks_for_more = bucket.has_object_lock || !bucket.settings.empty();
  bucket.tenant = call.caller->tenant;
  if (!services.blocks_public_access) bucket.settings.emplace_back(kPublicAccessSetting, "");
  const bool created = co_await services.objects.create_bucket(bucket);
  // A 200 must not let anyone believe in a lock that the bucket lacks.
  if (!created && (services.region != kClassicRegion || asks_for_more))
    throw bucket_error(call, Code::bucket_already_owned_by_you, "The bucket exists, and you own it.");
  call.respond({200, {{"Location", '/' + call.bucket}}});
}

Task<> head_bucket(Call& call, const S3Services& services) {
  const Bucket bucket = co_await services.objects.find_bucket(call.bucket);
  call.respond({200, {{"x-amz-bucket-region", region_of(bucket, services)}}});
}

Task<> get_bucket_location(Call& call, const S3Services& services) {
  const Bucket bucket = co_await services.objects.find_bucket(call.bucket);
  const std::string& region = bucket.region.empty() ? services.region : bucket.region;
  XmlReply reply("LocationConstraint");
  if (region != kClassicRegion) reply.set_text(region);
  call.respond(reply.response());
}

Task<> delete_bucket(Call& call, const S3Services& services) {
  co_await services.objects.delete_bucket(call.bucket);
  call.respond({204});
}

Task<> get_bucket_versioning(Call& call, const S3Services& services) {
  const Bucket bucket = co_await services.objects.find_bucket(call.bucket);
  XmlReply reply("VersioningConfiguration");
  if (bucket.versioning != Versioning::never) {
    reply.add("Status", bucket.versioning == Versioning::enabled ? "Enabled" : "Suspended");
    const auto mfa_delete = co_await services.objects.get_setting(call.bucket, kMfaDeleteSetting);
    if (mfa_delete) reply.add("MfaDelete", *mfa_delete);
  }
  call.respond(reply.response());
}

Task<> put_bucket_versioning(Call& call, const S3Services& services) {
  const std::string body = co_await read_text(call);
  const std::pair<Versioning, bool> asked = parse_versioning(body);
  co_await services.objects.set_versioning(call.bucket, asked.first);
  const std::optional<std::string> disabled = "Disabled";
  if (asked.second) co_await services.objects.put_setting(call.bucket, kMfaDeleteSetting, disabled);
  call.respond({200});
}

}  // namespace crowfly::gateway::api
