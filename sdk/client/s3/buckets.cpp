#include <boost/url/pct_string_view.hpp>
#include <cstring>
#include <map>

#include "platform/text.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/s3/operations.h"
#include "sdk/client/s3/xml.h"

namespace crowfly::client::s3 {
namespace {

std::string url_decode(const char* text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) throw Error(ErrorKind::protocol, "the server listed a key that is not URL-encoded as it said");
  boost::urls::encoding_opts options;
  options.space_as_plus = true;
  return encoded->decode(options);
}

Call listing_call(const std::string& bucket, unsigned max_keys, const sigv4::Fields& unless_empty,
                  const std::stop_token& stop) {
  Call call = Call::on_bucket("GET", bucket);
  // XML cannot carry every key as it is.
  call.query = {{"encoding-type", "url"}, {"max-keys", std::to_string(max_keys)}};
  for (const auto& field : unless_empty) {
    if (!field.second.empty()) call.query.push_back(field);
  }
  call.retry.stop = stop;
  return call;
}

// Decodes a page's keys and prefixes, if the server encoded them.
class ListedNames {
 public:
  explicit ListedNames(const XmlReply& page) : encoded_(std::string_view(page->child_value("EncodingType")) == "url") {}
  std::string operator()(const char* text) const {
    return encoded_ && std::strpbrk(text, "%+") != nullptr ? url_decode(text) : text;
  }

 private:
  const bool encoded_;
};

// Found in one pass, since a search for each is much of the cost of a listing.
struct ListedFields {
  explicit ListedFields(pugi::xml_node object) {
    for (pugi::xml_node field = object.first_child(); !field.empty(); field = field.next_sibling()) {
      const char* name = field.name();
      const auto is = [name](const char* wanted) { return *name == *wanted && std::strcmp(name, wanted) == 0; };
      if (is("Key")) key = field.child_value();
      if (is("LastModified")) modified = field.child_value();
      if (is("ETag")) etag = field.child_value();
      if (is("Size")) size = field.child_value();
    }
  }

  const char* key = "";
  const char* modified = "";
  const char* etag = "";
  const char* size = "";
};

std::vector<std::string> common_prefixes(const XmlReply& page) {
  const ListedNames name(page);
  std::vector<std::string> prefixes;
  for (const pugi::xml_node prefix : page->children("CommonPrefixes")) {
    prefixes.push_back(name(prefix.child_value("Prefix")));
  }
  return prefixes;
}

Error dead_end(const std::string& bucket) {
  return {ErrorKind::protocol, "s3://" + bucket + ": the listing is cut short with no way to go on"};
}

}  // namespace

std::vector<Bucket> list_buckets(Service& service) {
  const XmlReply reply(service.call({.method = "GET", .path = "/", .subject = "listing buckets"}).body,
                       "ListAllMyBucketsResult");
  std::vector<Bucket> buckets;
  for (const pugi::xml_node bucket : reply->child("Buckets").children("Bucket")) {
    buckets.push_back({bucket.child_value("Name"), parse_iso_time(bucket.child_value("CreationDate"))});
  }
  return buckets;
}

void create_bucket(Service& service, const BucketRequest& request, const std::string& region) {
  std::string body;
  if (region != "us-east-1") {
    XmlRequest xml("CreateBucketConfiguration");
    xml->append_child("LocationConstraint").text() = region.c_str();
    body = xml.text();
  }
  Call call = Call::on_bucket("PUT", request.bucket);
  call.body = platform::bytes_of(body);
  call.effect = Effect::change;
  service.call(std::move(call));
}

void delete_bucket(Service& service, const BucketRequest& request) {
  Call call = Call::on_bucket("DELETE", request.bucket);
  call.effect = Effect::change;
  service.call(std::move(call));
}

ListResult list_objects(Service& service, const ListRequest& request) {
  const sigv4::Fields fields{{"list-type", "2"},
                             {"prefix", request.prefix},
                             {"delimiter", request.delimiter},
                             {"start-after", request.start_after},
                             {"continuation-token", request.continuation_token}};
  Call call = listing_call(request.bucket, request.max_keys, fields, request.stop);
  const XmlReply reply(service.call(std::move(call)).body, "ListBucketResult");
  const ListedNames name(reply);
  ListResult page;
  page.objects.reserve(std::min(request.max_keys, 1'000U));
  std::map<std::string_view, Time> times;  // Neighbours were often written together.
  for (const pugi::xml_node object : reply->children("Contents")) {
    const ListedFields listed(object);
    const auto [time, is_new] = times.try_emplace(listed.modified);
    if (is_new) time->second = parse_iso_time(listed.modified);
    page.objects.push_back({name(listed.key), parse_number(listed.size), listed.etag, time->second});
  }
  page.common_prefixes = common_prefixes(reply);
  if (reply->child("IsTruncated").text().as_bool() && request.max_keys > 0) {
    page.next_continuation_token = reply->child_value("NextContinuationToken");
    if (page.next_continuation_token.empty() || page.next_continuation_token == request.continuation_token) {
      throw dead_end(request.bucket);
    }
  }
  return page;
}

ListVersionsResult list_object_versions(Service& service, const ListVersionsRequest& request) {
  const sigv4::Fields fields{{"prefix", request.prefix},
                             {"delimiter", request.delimiter},
                             {"key-marker", request.key_marker},
                             {"version-id-marker", request.version_id_marker}};
  Call call = listing_call(request.bucket, request.max_keys, fields, request.stop);
  call.query.emplace_back("versions", "");
  const XmlReply reply(service.call(std::move(call)).body, "ListVersionsResult");
  const ListedNames name(reply);
  ListVersionsResult page;
  for (const pugi::xml_node entry : reply->children()) {
    const bool is_marker = std::string_view(entry.name()) == "DeleteMarker";
    if (!is_marker && std::string_view(entry.name()) != "Version") continue;
    page.versions.push_back({name(entry.child_value("Key")), entry.child_value("VersionId"),
                             entry.child("IsLatest").text().as_bool(), is_marker,
                             is_marker ? 0 : parse_number(entry.child_value("Size")), entry.child_value("ETag"),
                             parse_iso_time(entry.child_value("LastModified"))});
  }
  page.common_prefixes = common_prefixes(reply);
  if (reply->child("IsTruncated").text().as_bool() && request.max_keys > 0) {
    page.next_key_marker = name(reply->child_value("NextKeyMarker"));
    page.next_version_id_marker = reply->child_value("NextVersionIdMarker");
    if (page.next_key_marker.empty() ||
        (page.next_key_marker == request.key_marker && page.next_version_id_marker == request.version_id_marker)) {
      throw dead_end(request.bucket);
    }
  }
  return page;
}

}  // namespace crowfly::client::s3
