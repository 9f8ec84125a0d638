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

// Names are shown from the last slash on, as the aws cli shows them.
size_t shown_from(const Location& place, bool recursive) { return recursive ? 0 : place.key.rfind('/') + 1; }

void show_prefixes(Console& console, const std::vector<std::string>& prefixes, size_t from) {
  for (const std::string& prefix : prefixes) {
    console.answer({fmt::format("{:>30} {}", "PRE", prefix.substr(from))}, Record().text("prefix", prefix));
  }
}

void remove_all(const Client& client, Console& console, const Location& prefix, const Filters& filters = {}) {
  const auto tell = [&](const DeleteObjectsRequest& request, const DeleteObjectsResult& result) {
    std::set<std::string> kept;
    for (const DeleteObjectsResult::Failure& failure : result.failures) {
      kept.insert(failure.key);
      const std::string url = Location{prefix.bucket, failure.key}.url();
      console.fail(
          Error(ErrorKind::service, fmt::format("{}: {}: {}", url, failure.code, failure.message), failure.code));
    }
    for (const std::string& key : request.keys) {
      if (!kept.contains(key)) report_action(console, "delete", Location{prefix.bucket, key}.url());
    }
  };
  delete_beneath(client, prefix, tell, filters);
}

}  // namespace

void cat(const Client& client, const CatOptions& options) {
  if (!options.version_id.empty() && options.urls.size() > 1) throw UsageError("--version-id goes with one object");
  for (const std::string& url : options.urls) {
    const Location object = Location::parse_object(url);
    client.get_object({.bucket = object.bucket,
                       .key = object.key,
                       .offset = options.offset,
                       .length = options.length,
                       .version_id = options.version_id,
                       .customer_key = options.customer_key},
                      [](std::span<const std::byte> bytes) { write_output(bytes); });
  }
}

void list(const Client& client, Console& console, const std::string& url, bool recursive) {
  if (Location::names_no_bucket(url)) return list_buckets(client, console);
  const Location place = Location::parse(url);
  const size_t from = shown_from(place, recursive);
  bool found = false;
  for_each_page(client, {place.bucket, place.key, recursive ? "" : "/"}, [&](const ListResult& page) {
    found |= !page.objects.empty() || !page.common_prefixes.empty();
    show_prefixes(console, page.common_prefixes, from);
    for (const ListedObject& object : page.objects) {
      Record record;
      record.text("key", object.key).count("size", object.size).text("etag", object.etag);
      console.answer(
          {fmt::format("{} {:>10} {}", local_time(object.last_modified), object.size, object.key.substr(from))},
          record.text("last_modified", iso_time(object.last_modified)));
    }
  });
  if (!found && !place.key.empty()) throw nothing_listed(url);
}

void list_versions(const Client& client, Console& console, const std::string& url, bool recursive) {
  if (Location::names_no_bucket(url)) throw UsageError("--versions needs s3://BUCKET or s3://BUCKET/PREFIX");
  const Location place = Location::parse(url);
  const size_t from = shown_from(place, recursive);
  bool found = false;
  for_each_version_page(client, {place.bucket, place.key, recursive ? "" : "/"}, [&](const ListVersionsResult& page) {
    found |= !page.versions.empty() || !page.common_prefixes.empty();
    show_prefixes(console, page.common_prefixes, from);
    for (const ListedVersion& version : page.versions) {
      Record record;
      record.text("key", version.key).text("version_id", version.version_id);
      record.flag("is_latest", version.is_latest).flag("delete_marker", version.delete_marker);
      if (!version.delete_marker) record.count("size", version.size).text("etag", version.etag);
      console.answer({fmt::format("{} {:>10} {} {:<6} {}", local_time(version.last_modified),
                                  version.delete_marker ? "DELETED" : std::to_string(version.size), version.version_id,
                                  version.is_latest ? "latest" : "old", version.key.substr(from))},
                     record.text("last_modified", iso_time(version.last_modified)));
    }
  });
  if (!found && !place.key.empty()) throw nothing_listed(url);
}

void remove(const Client& client, Console& console, const RemoveOptions& options) {
  options.filters.check();
  if (options.recursive) {
    const Location folder = Location::parse(options.url).as_folder();
    if (!options.is_dry_run) return remove_all(client, console, folder, options.filters);
    for_each_beneath(client, folder, options.filters, {}, [&](const std::string& name, const ListedObject&) {
      if (options.filters.admit_deletion(name)) report_action(console, "would delete", folder.with(name).url());
    });
    return;
  }
  if (!options.filters.rules.empty()) throw UsageError("--include and --exclude go with --recursive");
  const Location object = Location::parse_object(options.url);
  if (options.is_dry_run) return report_action(console, "would delete", options.url);
  const DeleteResult result = client.delete_object(
      {.bucket = object.bucket, .key = object.key, .version_id = options.version_id}, {options.bypass_governance});
  Record record;
  record.text("action", "delete").text("url", options.url).text_if_any("version_id", result.version_id);
  if (result.delete_marker) record.flag("delete_marker", true);
  const std::string which = options.version_id.empty() ? "" : " (version " + options.version_id + ')';
  console.report("delete: " + options.url + which, record);
}

void make_bucket(const Client& client, Console& console, const std::string& url) {
  const Location place = Location::parse_bucket(url);
  client.create_bucket({place.bucket});
  report_action(console, "make_bucket", "s3://" + place.bucket);
}

void remove_bucket(const Client& client, Console& console, const std::string& url, bool force) {
  const Location place = Location::parse_bucket(url);
  if (force) remove_all(client, console, place);
  client.delete_bucket({place.bucket});
  report_action(console, "remove_bucket", "s3://" + place.bucket);
}

}  // namespace crowfly::cli
