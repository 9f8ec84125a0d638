#include <algorithm>
#include <map>

#include "gateway/s3/checksums.h"
#include "gateway/s3/operations.h"
#include "gateway/s3/versions.h"
#include "gateway/s3/xml.h"

namespace crowfly::gateway::s3 {
namespace {

constexpr uint64_t kMaxPage = 1'000;
constexpr size_t kUsualEntryBytes = 400;

// What the listings have in common.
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

  void add_objects(const Listing<ListedObject>& listing, bool with_owner) {
    const std::string owner = with_owner ? rendered_owner() : "";
    rendered_tail_.reserve(listing.entries.size() * (kUsualEntryBytes + owner.size()));
    for (const ListedObject& object : listing.entries) {
      rendered_tail_.append("<Contents>");
      render(object, owner, /*is_marker=*/false);
      rendered_tail_.append("</Contents>");
    }
    add_prefixes(listing.prefixes);
  }

  void add_versions(const Listing<ListedVersion>& listing) {
    const std::string owner = rendered_owner();
    for (const ListedVersion& entry : listing.entries) {
      rendered_tail_.append(entry.is_marker ? "<DeleteMarker>" : "<Version>");
      render(entry.object, owner, entry.is_marker);
      rendered_tail_.append("<VersionId>").append(to_text(entry.version)).append("</VersionId><IsLatest>");
      rendered_tail_.append(entry.is_latest ? "true" : "false").append("</IsLatest>");
      rendered_tail_.append(entry.is_marker ? "</DeleteMarker>" : "</Version>");
    }
    add_prefixes(listing.prefixes);
  }

  ListQuery query;

 private:
  // The key is the only text here that a user chose.
  void render(const ListedObject& object, const std::string& owner, bool is_marker) {
    const auto& [key, summary] = object;
    std::string& date = dates_[seconds_of(summary.modified_at)];
    if (date.empty()) date = http::iso_date(seconds_of(summary.modified_at));
    std::string& out = rendered_tail_;
    out.append("<Key>").append(url_encoded_ ? sigv4::encode_path(key) : xml_escaped(key));
    out.append("</Key><LastModified>").append(date).append("</LastModified>").append(owner);
    if (is_marker) return;
    out.append("<ETag>\"").append(summary.etag).append("\"</ETag>");
    if (summary.checksum) {
      out.append("<ChecksumAlgorithm>").append(name(summary.checksum->value.algorithm));
      out.append("</ChecksumAlgorithm><ChecksumType>").append(checksum_type(summary.checksum->composite_parts > 0));
      out.append("</ChecksumType>");
    }
    out.append("<Size>").append(std::to_string(summary.size)).append("</Size><StorageClass>STANDARD</StorageClass>");
  }

  bool url_encoded_;
  std::map<http::Seconds, std::string> dates_;  // Neighbours were often written together.
};

}  // namespace

std::string token_after(std::string_view last) { return layout::to_hex(last); }

std::string parse_token(std::string_view parameter, std::string_view token) {
  auto last = layout::from_hex(token);
  if (!last) throw invalid_argument(parameter, token, "The continuation token provided is incorrect");
  return std::move(*last);
}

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
  if (token && !token->empty()) reply.query.after = parse_token("continuation-token", *token);
  const auto listing = co_await call.services.catalog.list_objects(reply.query);
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_number("KeyCount", listing.entries.size() + listing.prefixes.size());
  if (const auto start_after = call.parameter("start-after")) reply.add_key("StartAfter", *start_after);
  if (token) reply.add("ContinuationToken", *token);
  if (listing.truncated) reply.add("NextContinuationToken", token_after(listing.last));
  reply.add_objects(listing, call.parameter("fetch-owner") == "true");
  call.respond(reply.response());
}

Task<> list_object_versions(Call& call) {
  ListingReply reply(call, "ListVersionsResult", "max-keys");
  reply.query.after = call.text("key-marker");
  const std::string marker = call.text("version-id-marker");
  if (!marker.empty() && reply.query.after.empty()) {
    throw invalid_argument("version-id-marker", marker,
                           "A version-id marker cannot be specified without a key marker.");
  }
  if (!marker.empty()) reply.query.after_version = parse_version("version-id-marker", marker);
  const auto listing = co_await call.services.catalog.list_versions(reply.query);
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_key("KeyMarker", reply.query.after);
  reply.add("VersionIdMarker", marker);
  if (listing.truncated) reply.add_key("NextKeyMarker", listing.last);
  if (listing.truncated && !listing.entries.empty() && listing.entries.back().object.key == listing.last) {
    reply.add("NextVersionIdMarker", to_text(listing.entries.back().place));
  }
  reply.add_versions(listing);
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
