#include <arpa/inet.h>

#include "gateway/s3/conditions.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/payload.h"
#include "gateway/s3/tags.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

// S3's oldest region, where some calls behave as they always have.
constexpr std::string_view kClassicRegion = "us-east-1";
constexpr uint64_t kMaxBucketsListed = 10'000;

bool is_bucket_name(const std::string& name) {
  const auto is_separator = [](char letter) { return letter == '.' || letter == '-'; };
  in_addr address{};
  return name.size() >= 3 && name.size() <= 63 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == name.npos && !is_separator(name.front()) &&
         !is_separator(name.back()) && name.find("..") == name.npos && name.find(".-") == name.npos &&
         name.find("-.") == name.npos && inet_pton(AF_INET, name.c_str(), &address) != 1;
}

// Returns the settings that the bucket starts with. A cluster is in one place, and clients name their own default
// region unasked, so any location will do.
Fields parse_configuration(const std::string& body) {
  Fields settings;
  if (body.empty()) return settings;
  const XmlRequest request(body, "CreateBucketConfiguration");
  for (const pugi::xml_node setting : request.root()) {
    const std::string name(name_of(setting));
    if (name == "Tags") {
      settings.push_back(bucket_tags_setting(setting));
    } else if (!name.empty() && name != "LocationConstraint") {
      throw not_implemented("a bucket's " + name);
    }
  }
  return settings;
}

}  // namespace

Task<> list_buckets(Call& call) {
  const auto page = call.number("max-buckets", 1, kMaxBucketsListed);
  const bool is_elsewhere = call.parameter("bucket-region").value_or(call.services.region) != call.services.region;
  const size_t limit = is_elsewhere ? 0 : page.value_or(INT32_MAX) + 1;
  auto buckets =
      co_await call.services.catalog.list_buckets(call.text("prefix"), call.text("continuation-token"), limit);

  XmlReply reply("ListAllMyBucketsResult");
  reply.add_owner("Owner");
  XmlElement list = reply.add("Buckets");
  if (page && buckets.size() > *page) {
    buckets.pop_back();
    reply.add("ContinuationToken", buckets.back().name);
  }
  for (const Bucket& bucket : buckets) {
    XmlElement entry = list.add("Bucket");
    entry.add("Name", bucket.name);
    entry.add("CreationDate", http::iso_date(seconds_of(bucket.created_at)));
    entry.add("BucketRegion", call.services.region);
  }
  if (const auto prefix = call.parameter("prefix")) reply.add("Prefix", *prefix);
  call.respond(reply.response());
}

Task<> create_bucket(Call& call) {
  if (!is_bucket_name(call.bucket)) {
    throw Error(Code::invalid_bucket_name,
                "A bucket's name is 3 to 63 lower-case letters, digits, dots and hyphens, formed like a host name.",
                {{"BucketName", call.bucket}});
  }
  Payload payload(call);
  const std::string body = co_await read_text(payload, kMaxXmlBytes);
  const Fields settings = parse_configuration(body);
  const bool object_lock = flag_in(call.headers, "x-amz-bucket-object-lock-enabled");
  const bool created = co_await call.services.catalog.create_bucket(call.bucket, object_lock, settings);
  // A 200 must not let anyone believe in a lock that the bucket lacks.
  if (!created && (call.services.region != kClassicRegion || object_lock || !settings.empty())) {
    throw Error(Code::bucket_already_owned_by_you, "The bucket exists, and you own it.", {{"BucketName", call.bucket}});
  }
  call.respond({200, {{"Location", '/' + call.bucket}}});
}

Task<> head_bucket(Call& call) {
  co_await call.services.catalog.find_bucket(call.bucket);
  call.respond({200});
}

Task<> get_bucket_location(Call& call) {
  co_await call.services.catalog.find_bucket(call.bucket);
  XmlReply reply("LocationConstraint");
  if (call.services.region != kClassicRegion) reply.set_text(call.services.region);
  call.respond(reply.response());
}

Task<> delete_bucket(Call& call) {
  co_await call.services.catalog.delete_bucket(call.bucket);
  call.respond({204});
}

}  // namespace crowfly::gateway::s3
