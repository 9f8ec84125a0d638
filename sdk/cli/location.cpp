#include "sdk/cli/location.h"

#include "sdk/cli/commands.h"

namespace crowfly::cli {
namespace {

void check_listed(const std::string& key, const std::string& prefix) {
  if (!key.starts_with(prefix)) {
    throw Error(ErrorKind::protocol, "the server listed " + key + ", which does not start with " + prefix);
  }
}

}  // namespace

Location Location::parse(const std::string& url) {
  const std::string rest = is_url(url) ? url.substr(url.find("//") + 2) : "";
  const size_t slash = rest.find('/');
  Location location{rest.substr(0, slash), slash == std::string::npos ? "" : rest.substr(slash + 1)};
  if (location.bucket.empty())
    throw UsageError(url + " is not of the form s3://BUCKET[/KEY] or crowfly://BUCKET[/KEY]");
  return location;
}

Location Location::parse_object(const std::string& url) {
  Location location = parse(url);
  if (location.key.empty()) throw UsageError(url + " names a bucket, not an object");
  return location;
}

Location Location::parse_bucket(const std::string& url) {
  Location location = parse(url);
  if (!location.key.empty()) throw UsageError(url + " names an object, not a bucket");
  return location;
}

void for_each_page(const Client& client, ListRequest request, const std::function<void(const ListResult&)>& visit) {
  do {
    ListResult page = client.list_objects(request);
    for (const ListedObject& object : page.objects) check_listed(object.key, request.prefix);
    for (const std::string& prefix : page.common_prefixes) check_listed(prefix, request.prefix);
    visit(page);
    request.continuation_token = std::move(page.next_continuation_token);
  } while (!request.continuation_token.empty());
}

void for_each_version_page(const Client& client, ListVersionsRequest request,
                           const std::function<void(const ListVersionsResult&)>& visit) {
  do {
    ListVersionsResult page = client.list_object_versions(request);
    for (const ListedVersion& version : page.versions) check_listed(version.key, request.prefix);
    for (const std::string& prefix : page.common_prefixes) check_listed(prefix, request.prefix);
    visit(page);
    request.key_marker = std::move(page.next_key_marker);
    request.version_id_marker = std::move(page.next_version_id_marker);
  } while (!request.key_marker.empty());
}

bool for_each_beneath(const Client& client, const Location& folder, const Filters& filters, const std::stop_token& stop,
                      const std::function<void(const std::string& name, const ListedObject&)>& visit) {
  bool found = false;
  for_each_page(client, {.bucket = folder.bucket, .prefix = folder.key, .stop = stop}, [&](const ListResult& page) {
    for (const ListedObject& object : page.objects) {
      found = true;
      if (const std::string name = object.key.substr(folder.key.size()); filters.admit(name)) visit(name, object);
    }
  });
  return found;
}

std::optional<ListedObject> find_in_listing(const Client& client, const Location& object,
                                            const std::stop_token& stop) try {
  // Asked for one key, MinIO looks the prefix up as an object's name instead of listing.
  ListResult page = client.list_objects({.bucket = object.bucket, .prefix = object.key, .max_keys = 2, .stop = stop});
  if (page.objects.empty() || page.objects[0].key != object.key) return std::nullopt;
  return std::move(page.objects[0]);
} catch (const Error& error) {
  if (error.http_status() != 400) throw;
  return std::nullopt;
}

ObjectInfo head_or_explain(const Client& client, const ObjectRequest& request, const std::string& for_a_folder,
                           const std::string& for_a_key) try {
  return client.head_object(request);
} catch (const Error& error) {
  if (error.http_status() == 404) throw with_remedy(error, "there is no such object or bucket; " + for_a_folder);
  if (error.http_status() != 400 || !request.customer_key.empty()) throw;
  throw with_remedy(error, "if it is encrypted with your own key, " + for_a_key);
}

void delete_if_unchanged(const Client& client, const Location& object, const std::string& etag,
                         const std::string& version_id) try {
  client.delete_object({object.bucket, object.key, Conditions{etag}, version_id});
} catch (const Error& error) {
  if (error.code() != "NotImplemented") throw;
  client.delete_object({object.bucket, object.key, Conditions(), version_id});
}

void delete_beneath(const Client& client, const Location& prefix,
                    const std::function<void(const DeleteObjectsRequest&, const DeleteObjectsResult&)>& tell,
                    const Filters& filters) {
  for_each_page(client, {.bucket = prefix.bucket, .prefix = prefix.key}, [&](const ListResult& page) {
    DeleteObjectsRequest request{.bucket = prefix.bucket};
    for (const ListedObject& object : page.objects) {
      if (filters.admit_deletion(object.key.substr(prefix.key.size()))) request.keys.push_back(object.key);
    }
    tell(request, client.delete_objects(request));
  });
}

}  // namespace crowfly::cli
