#include <algorithm>
#include <map>

#include "gateway/s3/checksums.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr uint64_t kMaxPage = 1'000;
constexpr size_t kUsualEntryBytes = 400;

// What the three listings have in common.
class ListingReply : public XmlReply {
 public:
  ListingReply(const Call& call, const char* root, std::string_view page_parameter)
      : XmlReply(root),
        query{call.bucket, call.text("prefix"), call.text("delimiter")},
        url_encoded_(call.parameter("encoding-type").has_value()) {
    query.limit = std::min(kMaxPage, call.number(page_parameter, 0, INT32_MAX).value_or(kMaxPage));
    if (url_encoded_ && call.parameter("encoding-type") != "url") {
      throw invalid_argument("encoding-type", call.text("encoding-type"),
                             "Invalid Encoding Method specified in Request");
    }
  }

  void add_key(XmlElement to, const char* name, std::string_view key) const {
    if (url_encoded_) return to.add(name, sigv4::encode_path(key));
    to.add(name, key);
  }
  void add_key(const char* name, std::string_view key) { add_key(XmlElement(node_), name, key); }

  void add_query(const char* bucket_name, const char* page_name, bool truncated) {
    add(bucket_name, query.bucket);
    add_key("Prefix", query.prefix);
    if (!query.delimiter.empty()) add_key("Delimiter", query.delimiter);
    add_number(page_name, query.limit);
    if (url_encoded_) add("EncodingType", "url");
    add_flag("IsTruncated", truncated);
  }

  void add_prefixes(const std::vector<std::string>& prefixes) {
    for (const std::string& prefix : prefixes) add_key(add("CommonPrefixes"), "Prefix", prefix);
  }

  // The key is the only text here that a user chose.
  void add_objects(const Listing<ListedObject>& listing, bool with_owner) {
    const std::string owner = with_owner ? rendered_owner() : "";
    std::map<http::Seconds, std::string> dates;  // Neighbours were often written together.
    std::string& out = rendered_tail_;
    out.reserve(listing.entries.size() * (kUsualEntryBytes + owner.size()));
    for (const auto& [key, summary] : listing.entries) {
      std::string& date = dates[seconds_of(summary.modified_at)];
      if (date.empty()) date = http::iso_date(seconds_of(summary.modified_at));
      out.append("<Contents><Key>").append(url_encoded_ ? sigv4::encode_path(key) : xml_escaped(key));
      out.append("</Key><LastModified>").append(date);
      out.append("</LastModified><ETag>\"").append(summary.etag).append("\"</ETag>");
      if (summary.checksum) {
        out.append("<ChecksumAlgorithm>").append(name(summary.checksum->value.algorithm));
        out.append("</ChecksumAlgorithm><ChecksumType>").append(checksum_type(summary.checksum->composite_parts > 0));
        out.append("</ChecksumType>");
      }
      out.append("<Size>").append(std::to_string(summary.size)).append("</Size>").append(owner);
      out.append("<StorageClass>STANDARD</StorageClass></Contents>");
    }
    add_prefixes(listing.prefixes);
  }

  ListQuery query;

 private:
  bool url_encoded_;
};

}  // namespace

Task<> list_objects(Call& call) {
  ListingReply reply(call, "ListBucketResult", "max-keys");
  reply.query.after = call.text("marker");
  const auto listing = co_await call.services.catalog.list_objects(reply.query);
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_key("Marker", reply.query.after);
  if (listing.truncated && !reply.query.delimiter.empty()) reply.add_key("NextMarker", listing.last);
  reply.add_objects(listing, /*with_owner=*/true);
  call.respond(reply.response());
}

Task<> list_objects_v2(Call& call) {
  if (call.parameter("list-type") != "2")
    throw invalid_argument("list-type", call.text("list-type"), "list-type must be 2.");
  ListingReply reply(call, "ListBucketResult", "max-keys");
  reply.query.after = call.text("start-after");
  const auto token = call.parameter("continuation-token");
  if (token && !token->empty()) {
    const auto after = layout::from_hex(*token);
    if (!after) throw invalid_argument("continuation-token", *token, "The continuation token provided is incorrect");
    reply.query.after = *after;
  }
  const auto listing = co_await call.services.catalog.list_objects(reply.query);
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_number("KeyCount", listing.entries.size() + listing.prefixes.size());
  if (const auto start_after = call.parameter("start-after")) reply.add_key("StartAfter", *start_after);
  if (token) reply.add("ContinuationToken", *token);
  if (listing.truncated) reply.add("NextContinuationToken", layout::to_hex(listing.last));
  reply.add_objects(listing, call.parameter("fetch-owner") == "true");
  call.respond(reply.response());
}

Task<> list_multipart_uploads(Call& call) {
  ListingReply reply(call, "ListMultipartUploadsResult", "max-uploads");
  reply.query.after = call.text("key-marker");
  if (!reply.query.after.empty()) reply.query.after_upload_id = call.text("upload-id-marker");
  const auto listing = co_await call.services.catalog.list_uploads(reply.query);
  reply.add_query("Bucket", "MaxUploads", listing.truncated);
  reply.add_key("KeyMarker", reply.query.after);
  reply.add("UploadIdMarker", reply.query.after_upload_id);
  reply.add_key("NextKeyMarker", listing.last);
  const bool ends_on_upload = !listing.entries.empty() && listing.entries.back().key == listing.last;
  reply.add("NextUploadIdMarker", ends_on_upload ? listing.entries.back().id : "");
  for (const Upload& upload : listing.entries) {
    XmlElement entry = reply.add("Upload");
    reply.add_key(entry, "Key", upload.key);
    entry.add("UploadId", upload.id);
    entry.add("Initiated", http::iso_date(seconds_of(upload.initiated_at)));
    describe_upload(entry, upload);
  }
  reply.add_prefixes(listing.prefixes);
  call.respond(reply.response());
}

}  // namespace crowfly::gateway::s3
