#include <algorithm>
#include <map>

#include "gateway/api/checksums.h"
#include "gateway/api/object_names.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/xml.h"

namespace crowfly::gateway::api {
namespace {

constexpr uint64_t kMaxPage = 1'000;

// Grows the string once, not for each piece. Inlined, it knows the literals' lengths.
template <class... Pieces>
[[gnu::always_inline]] inline void append(std::string& out, const Pieces&... pieces) {
  const size_t start = out.size();
  out.resize(start + (std::string_view(pieces).size() + ...));
  char* next = &out[start];
  ((next = std::copy_n(std::string_view(pieces).data(), std::string_view(pieces).size(), next)), ...);
}

// Appends what <Contents>, <Version> and <DeleteMarker> have in common. A tree would be slow to build.
class EntryRenderer {
 public:
  // `owner` is XML, or empty if it is not shown.
  EntryRenderer(bool url_encoded, std::string owner) : url_encoded_(url_encoded), owner_(std::move(owner)) {}

  // The key is the only text here that a user chose.
  void render(const ListedObject& object, bool is_marker, std::string& out) {
    const auto& [key, summary, storage_class] = object;
    std::string& date = dates_[seconds_of(summary.modified_at)];
    if (date.empty()) date = platform::iso_date(seconds_of(summary.modified_at));
    append(out, "<Key>", url_encoded_ ? sigv4::encode_path(key) : xml_escaped(key), "</Key><LastModified>", date,
           "</LastModified>", owner_);
    if (is_marker) return;
    append(out, "<ETag>\"", summary.etag, "\"</ETag>");
    if (summary.checksum) {
      append(out, "<ChecksumAlgorithm>", name(summary.checksum->value.algorithm), "</ChecksumAlgorithm><ChecksumType>",
             checksum_type(summary.checksum->composite_parts > 0), "</ChecksumType>");
    }
    append(out, "<Size>", std::to_string(summary.size), "</Size><StorageClass>", storage_class, "</StorageClass>");
  }

 private:
  bool url_encoded_;
  std::string owner_;
  std::map<platform::Seconds, std::string> dates_;  // Neighbours were often written together.
};

// What the listings have in common.
class ListingReply : public XmlReply {
 public:
  ListingReply(const Call& call, const char* root, std::string_view page_parameter)
      : XmlReply(root),
        query{call.bucket, call.text("prefix"), call.text("delimiter")},
        url_encoded_(!call.text("encoding-type").empty()),
        owner_(call.owner()) {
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

  Future<RenderedListing> find_objects(ObjectCatalog& catalog, bool with_owner) const {
    EntryRenderer renderer(url_encoded_, with_owner ? rendered_owner(owner_) : "");
    return catalog.list_objects(query, [renderer](const ListedObject& object, std::string& out) mutable {
      out.append("<Contents>");
      renderer.render(object, /*is_marker=*/false, out);
      out.append("</Contents>");
    });
  }

  void add_objects(RenderedListing& listing) {
    rendered_tail_ = std::move(listing.text);
    add_prefixes(listing.prefixes);
  }

  void add_versions(const Listing<ListedVersion>& listing) {
    EntryRenderer renderer(url_encoded_, rendered_owner(owner_));
    for (const ListedVersion& entry : listing.entries) {
      rendered_tail_.append(entry.is_marker ? "<DeleteMarker>" : "<Version>");
      renderer.render(entry.object, entry.is_marker, rendered_tail_);
      rendered_tail_.append("<VersionId>").append(to_text(entry.version)).append("</VersionId><IsLatest>");
      rendered_tail_.append(entry.is_latest ? "true" : "false").append("</IsLatest>");
      rendered_tail_.append(entry.is_marker ? "</DeleteMarker>" : "</Version>");
    }
    add_prefixes(listing.prefixes);
  }

  ListQuery query;

 private:
  bool url_encoded_;
  const access::Account& owner_;
};

// To ignore where a page should start would give the first page for ever.
void refuse_start(const Call& call, std::string_view parameter, const char* rule) {
  const std::string value = call.text(parameter);
  if (!value.empty()) throw invalid_argument(parameter, value, std::string(parameter) + rule);
}

}  // namespace

Task<> list_objects(Call& call, const S3Services& services) {
  for (const char* parameter : {"continuation-token", "start-after"})
    refuse_start(call, parameter, " needs list-type=2.");
  ListingReply reply(call, "ListBucketResult", "max-keys");
  reply.query.after = call.text("marker");
  auto listing = co_await reply.find_objects(services.objects, /*with_owner=*/true);
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_key("Marker", reply.query.after);
  if (listing.truncated && !reply.query.delimiter.empty()) reply.add_key("NextMarker", listing.last);
  reply.add_objects(listing);
  call.respond(reply.response());
}

Task<> list_objects_v2(Call& call, const S3Services& services) {
  if (call.parameter("list-type") != "2")
    throw invalid_argument("list-type", call.text("list-type"), "list-type must be 2.");
  refuse_start(call, "marker", " does not go with list-type=2; use start-after.");
  ListingReply reply(call, "ListBucketResult", "max-keys");
  reply.query.after = call.text("start-after");
  const auto token = call.parameter("continuation-token");
  if (token && !token->empty()) reply.query.after = parse_token("continuation-token", *token);
  auto listing = co_await reply.find_objects(services.objects, call.parameter("fetch-owner") == "true");
  reply.add_query("Name", "MaxKeys", listing.truncated);
  reply.add_number("KeyCount", listing.entries.size() + listing.prefixes.size());
  if (const auto start_after = call.parameter("start-after")) reply.add_key("StartAfter", *start_after);
  if (token) reply.add("ContinuationToken", *token);
  if (listing.truncated) reply.add("NextContinuationToken", token_after(listing.last));
  reply.add_objects(listing);
  call.respond(reply.response());
}

Task<> list_object_versions(Call& call, const S3Services& services) {
  ListingReply reply(call, "ListVersionsResult", "max-keys");
  reply.query.after = call.text("key-marker");
  const std::string marker = call.text("version-id-marker");
  if (!marker.empty() && reply.query.after.empty()) {
    throw invalid_argument("version-id-marker", marker,
                           "A version-id marker cannot be specified without a key marker.");
  }
  if (!marker.empty()) reply.query.after_version = parse_version("version-id-marker", marker);
  const auto listing = co_await services.objects.list_versions(reply.query);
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

Task<> list_multipart_uploads(Call& call, const S3Services& services) {
  ListingReply reply(call, "ListMultipartUploadsResult", "max-uploads");
  reply.query.after = call.text("key-marker");
  if (!reply.query.after.empty()) reply.query.after_upload_id = call.text("upload-id-marker");
  const auto listing = co_await services.objects.list_uploads(reply.query);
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
    entry.add("Initiated", platform::iso_date(seconds_of(upload.initiated_at)));
    describe_upload(entry, upload, call.owner());
  }
  reply.add_prefixes(listing.prefixes);
  call.respond(reply.response());
}

}  // namespace crowfly::gateway::api
