#include <boost/locale/encoding_utf.hpp>
#include <set>

#include "gateway/api/payload.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/s3/tags.h"
#include "gateway/api/xml_fields.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxRules = 1'000;
constexpr size_t kMaxIdLength = 255;
constexpr size_t kMaxPrefixBytes = 1'024;
constexpr size_t kMaxFilterTags = 10;
constexpr int64_t kMaxVersionsKept = 100;

// It concerns transitions alone, but Terraform waits until it reads back what it sent.
constexpr const char* kMinimumSizeHeader = "x-amz-transition-default-minimum-object-size";
constexpr const char* kMinimumSizeSetting = "transition-minimum-size";
constexpr const char* kUsualMinimumSize = "all_storage_classes_128K";

std::optional<uint64_t> number_in(const XmlFields& fields, const std::string& name, int64_t least, int64_t most) {
  const auto number = fields.integer(name);
  if (!number || (*number >= least && *number <= most)) return number;
  throw invalid_argument(name, std::to_string(*number),
                         name + " must be from " + std::to_string(least) + " to " + std::to_string(most) + ".");
}

uint32_t days_in(const XmlFields& fields, const std::string& name) {
  fields.required(name);
  return *number_in(fields, name, 1, INT32_MAX);
}

std::optional<WallTime> midnight_in(const XmlFields& fields) {
  const auto date = fields.date("Date");
  if (!date || *date == std::chrono::floor<std::chrono::days>(*date)) return date;
  throw invalid_argument("Date", platform::iso_date(*date), "'Date' must be at midnight GMT");
}

void read_conditions(const XmlFields& fields, LifecycleRule& rule) {
  rule.prefix = fields.text("Prefix");
  const auto tags = fields.all("Tag");
  if (tags.size() > kMaxFilterTags) throw Error(Code::invalid_request, "A filter has at most 10 tags.");
  for (const pugi::xml_node element : tags) {
    auto tag = parse_tag(element);
    if (find(rule.tags, tag.first)) throw Error(Code::invalid_request, "Duplicate Tag Keys are not allowed.");
    rule.tags.push_back(std::move(tag));
  }
  rule.larger_than = number_in(fields, "ObjectSizeGreaterThan", 0, INT64_MAX);
  rule.smaller_than = number_in(fields, "ObjectSizeLessThan", 1, INT64_MAX);
  if (rule.larger_than && rule.smaller_than && *rule.larger_than >= *rule.smaller_than) {
    throw Error(Code::invalid_request, "ObjectSizeGreaterThan must be less than ObjectSizeLessThan.");
  }
}

void read_filter(const XmlFields& fields, LifecycleRule& rule) {
  rule.has_filter = fields.has("Filter");
  rule.prefix = fields.text("Prefix");
  if (rule.has_filter == rule.prefix.has_value()) throw malformed_xml("a Rule needs either a Filter or a Prefix");
  if (!rule.has_filter) return;
  const XmlFields filter(fields.required("Filter"),
                         {"Prefix", "Tag", "ObjectSizeGreaterThan", "ObjectSizeLessThan", "And"});
  if (filter.size() > 1) throw malformed_xml("a Filter with several conditions needs them in an And");
  if (!filter.has("And")) return read_conditions(filter, rule);
  const XmlFields all(filter.required("And"), {"Prefix", "ObjectSizeGreaterThan", "ObjectSizeLessThan"}, {"Tag"});
  if (all.size() == 0) throw malformed_xml("an And needs a condition");
  rule.has_and = all.size() == 1;
  read_conditions(all, rule);
}

void read_actions(const XmlFields& fields, LifecycleRule& rule) {
  if (fields.has("Expiration")) {
    const XmlFields expiry(fields.required("Expiration"), {"Days", "Date", "ExpiredObjectDeleteMarker"});
    if (expiry.size() != 1)
      throw malformed_xml("Expiration needs just one of Days, Date and ExpiredObjectDeleteMarker");
    if (expiry.has("Days")) rule.expiry_days = days_in(expiry, "Days");
    rule.expiry_date = midnight_in(expiry);
    rule.removes_lone_markers = expiry.choice("ExpiredObjectDeleteMarker", "true", "false");
  }
  if (fields.has("NoncurrentVersionExpiration")) {
    const XmlFields old(fields.required("NoncurrentVersionExpiration"), {"NoncurrentDays", "NewerNoncurrentVersions"});
    rule.noncurrent_days = days_in(old, "NoncurrentDays");
    rule.noncurrent_kept = number_in(old, "NewerNoncurrentVersions", 1, kMaxVersionsKept).value_or(0);
  }
  if (fields.has("AbortIncompleteMultipartUpload")) {
    const XmlFields abort(fields.required("AbortIncompleteMultipartUpload"), {"DaysAfterInitiation"});
    rule.upload_days = days_in(abort, "DaysAfterInitiation");
  }
  for (const pugi::xml_node transition : fields.all("Transition")) {
    midnight_in(XmlFields(transition, {"Days", "Date", "StorageClass"}));
  }
  if (fields.has("Transition") || fields.has("NoncurrentVersionTransition")) {
    throw not_implemented("transitions, since its storage classes are only labels");
  }
}

void check_rule(const LifecycleRule& rule) {
  if (boost::locale::conv::utf_to_utf<char32_t>(rule.id).size() > kMaxIdLength || legible(rule.id) != rule.id) {
    throw invalid_argument("ID", "", "A rule's ID is at most 255 characters, which XML can hold.");
  }
  if (rule.prefix && rule.prefix->size() > kMaxPrefixBytes) {
    throw Error(Code::invalid_request, "A rule's prefix is at most 1,024 bytes.");
  }
  const bool acts_on_objects = rule.expiry_days > 0 || rule.expiry_date || rule.noncurrent_days > 0;
  const bool acts_on_others = rule.removes_lone_markers || rule.upload_days > 0;
  if (!acts_on_objects && !acts_on_others) {
    throw Error(Code::invalid_request, "At least one action needs to be specified in a rule");
  }
  if (acts_on_others && (!rule.tags.empty() || rule.larger_than || rule.smaller_than)) {
    throw Error(Code::invalid_request,
                "AbortIncompleteMultipartUpload and ExpiredObjectDeleteMarker cannot be filtered by tags or size.");
  }
}

LifecycleRule parse_rule(pugi::xml_node element) {
  const XmlFields fields(element,
                         {"ID", "Status", "Prefix", "Filter", "Expiration", "NoncurrentVersionExpiration",
                          "AbortIncompleteMultipartUpload"},
                         {"Transition", "NoncurrentVersionTransition"});
  LifecycleRule rule{fields.text("ID").value_or("")};
  if (rule.id.empty()) rule.id = new_blob_id().hex();
  fields.required("Status");
  rule.enabled = *fields.choice("Status", "Enabled", "Disabled");
  read_filter(fields, rule);
  read_actions(fields, rule);
  check_rule(rule);
  return rule;
}

LifecycleRules parse_rules(const std::string& body) {
  const XmlRequest request(body, "LifecycleConfiguration");
  const auto elements = XmlFields(request.root(), {}, {"Rule"}).all("Rule");
  if (elements.empty() || elements.size() > kMaxRules) throw malformed_xml("it must have 1 to 1,000 rules");
  LifecycleRules rules;
  std::set<std::string> ids;
  for (const pugi::xml_node element : elements) {
    const std::string& id = rules.emplace_back(parse_rule(element)).id;
    if (!ids.insert(id).second) throw invalid_argument("ID", id, "Rule ID must be unique.");
  }
  return rules;
}

void add_filter(XmlElement element, const LifecycleRule& rule) {
  if (rule.has_filter) element = element.add("Filter");
  const size_t conditions =
      rule.tags.size() + (rule.prefix ? 1 : 0) + (rule.larger_than ? 1 : 0) + (rule.smaller_than ? 1 : 0);
  if (conditions > 1 || rule.has_and) element = element.add("And");
  if (rule.prefix) element.add("Prefix", *rule.prefix);
  add_tags(element, rule.tags);
  if (rule.larger_than) element.add_number("ObjectSizeGreaterThan", *rule.larger_than);
  if (rule.smaller_than) element.add_number("ObjectSizeLessThan", *rule.smaller_than);
}

void add_rule(XmlElement element, const LifecycleRule& rule) {
  element.add("ID", rule.id);
  add_filter(element, rule);
  element.add("Status", rule.enabled ? "Enabled" : "Disabled");
  if (rule.expiry_days > 0) element.add("Expiration").add_number("Days", rule.expiry_days);
  if (rule.expiry_date) element.add("Expiration").add("Date", platform::iso_date(*rule.expiry_date));
  if (rule.removes_lone_markers) {
    element.add("Expiration").add_flag("ExpiredObjectDeleteMarker", *rule.removes_lone_markers);
  }
  if (rule.noncurrent_days > 0) {
    XmlElement old = element.add("NoncurrentVersionExpiration");
    old.add_number("NoncurrentDays", rule.noncurrent_days);
    if (rule.noncurrent_kept > 0) old.add_number("NewerNoncurrentVersions", rule.noncurrent_kept);
  }
  if (rule.upload_days > 0) {
    element.add("AbortIncompleteMultipartUpload").add_number("DaysAfterInitiation", rule.upload_days);
  }
}

}  // namespace

Task<> get_bucket_lifecycle(Call& call, const S3Services& services) {
  const LifecycleRules rules = co_await services.objects.lifecycle(call.bucket);
  if (rules.empty())
    throw bucket_error(call, Code::no_such_lifecycle_configuration, "The lifecycle configuration does not exist");
  const auto minimum_size = co_await services.objects.get_setting(call.bucket, kMinimumSizeSetting);
  XmlReply reply("LifecycleConfiguration");
  for (const LifecycleRule& rule : rules) add_rule(reply.add("Rule"), rule);
  http::Response response = reply.response();
  response.headers.emplace_back(kMinimumSizeHeader, minimum_size.value_or(kUsualMinimumSize));
  call.respond(std::move(response));
}

Task<> put_bucket_lifecycle(Call& call, const S3Services& services) {
  const std::string minimum_size(call.header(kMinimumSizeHeader).value_or(kUsualMinimumSize));
  std::optional<std::string> unusual;
  if (minimum_size != kUsualMinimumSize) unusual = minimum_size;
  if (unusual && unusual != "varies_by_storage_class")
    throw invalid_argument(kMinimumSizeHeader, minimum_size, "There is no such minimum size for transitions.");
  const std::string body = co_await read_text(call);
  co_await services.objects.set_lifecycle(call.bucket, parse_rules(body));
  co_await services.objects.put_setting(call.bucket, kMinimumSizeSetting, unusual);
  call.respond({200, {{kMinimumSizeHeader, minimum_size}}});
}

Task<> delete_bucket_lifecycle(Call& call, const S3Services& services) {
  const LifecycleRules none;
  co_await services.objects.set_lifecycle(call.bucket, none);
  call.respond({204});
}

}  // namespace crowfly::gateway::api
