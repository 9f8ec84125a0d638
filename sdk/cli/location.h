#pragma once

#include <functional>
#include <optional>
#include <string>

#include "crowfly/client.h"
#include "sdk/cli/filters.h"

namespace crowfly::cli {

// s3://BUCKET/KEY, or crowfly://BUCKET/KEY. As in the aws cli, the key is taken as it is, not percent-decoded.
struct Location {
  std::string bucket;
  std::string key;

  static bool is_url(const std::string& text) { return text.starts_with("s3://") || text.starts_with("crowfly://"); }
  static bool names_no_bucket(const std::string& text) {
    return text.empty() || text == "s3://" || text == "crowfly://";
  }
  // These throw UsageError.
  static Location parse(const std::string& url);
  static Location parse_object(const std::string& url);
  static Location parse_bucket(const std::string& url);

  std::string url() const { return "s3://" + bucket + '/' + key; }
  // With a key that is empty or ends in a slash.
  Location as_folder() const { return {bucket, key.empty() || key.ends_with('/') ? key : key + '/'}; }
  Location with(const std::string& name) const { return {bucket, key + name}; }
};

inline Error nothing_listed(const std::string& url) {
  return {ErrorKind::service, url + ": no key starts with this", "NoSuchKey"};
}

inline Error with_remedy(const Error& error, const std::string& remedy) {
  return {error.kind(), error.what() + ("; " + remedy), error.code(), error.http_status()};
}

// These throw Error if the server lists a key that does not start with the prefix.
void for_each_page(const Client& client, ListRequest request, const std::function<void(const ListResult&)>& visit);
void for_each_version_page(const Client& client, ListVersionsRequest request,
                           const std::function<void(const ListVersionsResult&)>& visit);

// Visits what the filters admit, with its name in the folder. False if the folder holds nothing at all.
bool for_each_beneath(const Client& client, const Location& folder, const Filters& filters, const std::stop_token& stop,
                      const std::function<void(const std::string& name, const ListedObject&)>& visit);
// Nothing if it is not there, or if the server refuses its name.
std::optional<ListedObject> find_in_listing(const Client& client, const Location& object, const std::stop_token& stop);

// A HEAD's refusal has no words of its own. It takes the remedies for a folder's name, and for a missing SSE-C key.
ObjectInfo head_or_explain(const Client& client, const ObjectRequest& request, const std::string& for_a_folder,
                           const std::string& for_a_key);

// By its ETag, where the server has conditional deletes. Otherwise as the caller last saw it.
void delete_if_unchanged(const Client& client, const Location& object, const std::string& etag,
                         const std::string& version_id = {});

// Deletes all that starts with the prefix, a page at a time, and tells what became of each page.
void delete_beneath(const Client& client, const Location& prefix,
                    const std::function<void(const DeleteObjectsRequest&, const DeleteObjectsResult&)>& tell,
                    const Filters& filters = {});

}  // namespace crowfly::cli
