#include <fmt/core.h>

#include <set>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

void list_buckets(const Client& client, Console& console) {
  for (const Bucket& bucket : client.list_buckets()) {
    console.answer({fmt::format("{} {}", local_time(bucket.created), bucket.name)},
                   Record().text("bucket", bucket.name).text("created", iso_time(bucket.created)));
  }
}

void report(Console& console, const char* action, const std::string& url) {
  console.report(fmt::format("{}: {}", action, url), Record().text("action", action).text("url", url));
}

void remove_all(const Client& client, Console& console, const Location& prefix) {
  delete_beneath(client, prefix, [&](const DeleteObjectsRequest& request, const DeleteObjectsResult& result) {
    std::set<std::string> kept;
    for (const DeleteObjectsResult::Failure& failure : result.failures) {
      kept.insert(failure.key);
      const std::string url = Location{prefix.bucket, failure.key}.url();
      console.fail(
          Error(ErrorKind::service, fmt::format("{}: {}: {}", url, failure.code, failure.message), failure.code));
    }
    for (const std::string& key : request.keys) {
      if (!kept.contains(key)) report(console, "delete", Location{prefix.bucket, key}.url());
    }
  });
}

}  // namespace

void cat(const Client& client, const CatOptions& options) {
  for (const std::string& url : options.urls) {
    const Location object = Location::parse_object(url);
    client.get_object({object.bucket, object.key, options.offset, options.length},
                      [](std::span<const std::byte> bytes) { write_output(bytes); });
  }
}

void list(const Client& client, Console& console, const std::string& url, bool recursive) {
  if (url.empty() || url == "s3://") return list_buckets(client, console);
  const Location place = Location::parse(url);
  // Names are shown from the last slash on, as the aws cli shows them.
  const size_t shown_from = recursive ? 0 : place.key.rfind('/') + 1;
  bool found = false;
  for_each_page(client, {place.bucket, place.key, recursive ? "" : "/"}, [&](const ListResult& page) {
    found |= !page.objects.empty() || !page.common_prefixes.empty();
    for (const std::string& prefix : page.common_prefixes) {
      console.answer({fmt::format("{:>30} {}", "PRE", prefix.substr(shown_from))}, Record().text("prefix", prefix));
    }
    for (const ListedObject& object : page.objects) {
      Record record;
      record.text("key", object.key).count("size", object.size).text("etag", object.etag);
      console.answer(
          {fmt::format("{} {:>10} {}", local_time(object.last_modified), object.size, object.key.substr(shown_from))},
          record.text("last_modified", iso_time(object.last_modified)));
    }
  });
  if (!found && !place.key.empty()) throw Error(ErrorKind::service, url + ": no key starts with this", "NoSuchKey");
}

void remove(const Client& client, Console& console, const std::string& url, bool recursive) {
  if (recursive) return remove_all(client, console, Location::parse(url).as_folder());
  const Location object = Location::parse_object(url);
  client.delete_object({object.bucket, object.key});
  report(console, "delete", url);
}

void make_bucket(const Client& client, Console& console, const std::string& url) {
  const Location place = Location::parse_bucket(url);
  client.create_bucket({place.bucket});
  report(console, "make_bucket", "s3://" + place.bucket);
}

void remove_bucket(const Client& client, Console& console, const std::string& url, bool force) {
  const Location place = Location::parse_bucket(url);
  if (force) remove_all(client, console, place);
  client.delete_bucket({place.bucket});
  report(console, "remove_bucket", "s3://" + place.bucket);
}

}  // namespace crowfly::cli
