#include <boost/url/pct_string_view.hpp>

#include "layout/text.h"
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
  call.body = layout::bytes_of(body);
  call.effect = Effect::change;
  service.call(std::move(call));
}

void delete_bucket(Service& service, const BucketRequest& request) {
  Call call = Call::on_bucket("DELETE", request.bucket);
  call.effect = Effect::change;
  service.call(std::move(call));
}

ListResult list_objects(Service& service, const ListRequest& request) {
  Call call = Call::on_bucket("GET", request.bucket);
  // XML cannot carry every key as it is.
  call.query = {{"list-type", "2"}, {"encoding-type", "url"}, {"max-keys", std::to_string(request.max_keys)}};
  const auto add = [&call](const char* name, const std::string& value) {
    if (!value.empty()) call.query.emplace_back(name, value);
  };
  add("prefix", request.prefix);
  add("delimiter", request.delimiter);
  add("start-after", request.start_after);
  add("continuation-token", request.continuation_token);
  call.effort.stop = request.stop;

  const XmlReply reply(service.call(std::move(call)).body, "ListBucketResult");
  const bool encoded = std::string_view(reply->child_value("EncodingType")) == "url";
  const auto name = [encoded](const char* text) { return encoded ? url_decode(text) : text; };
  ListResult page;
  for (const pugi::xml_node object : reply->children("Contents")) {
    page.objects.push_back({name(object.child_value("Key")), parse_number(object.child_value("Size")),
                            object.child_value("ETag"), parse_iso_time(object.child_value("LastModified"))});
  }
  for (const pugi::xml_node prefix : reply->children("CommonPrefixes")) {
    page.common_prefixes.push_back(name(prefix.child_value("Prefix")));
  }
  if (reply->child("IsTruncated").text().as_bool() && request.max_keys > 0) {
    page.next_continuation_token = reply->child_value("NextContinuationToken");
    if (page.next_continuation_token.empty() || page.next_continuation_token == request.continuation_token) {
      throw Error(ErrorKind::protocol, "s3://" + request.bucket + ": the listing is cut short with no way to go on");
    }
  }
  return page;
}

}  // namespace crowfly::client::s3
