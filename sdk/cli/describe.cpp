// The commands that tell about objects: stat, du and presign.

#include <fmt/core.h>

#include <map>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

// The same facts, as lines and as JSON.
struct Facts {
  void show(std::string_view name, std::string_view value) { lines.push_back(fmt::format("{:<20} {}", name, value)); }

  void add(std::string_view name, const std::string& value) {
    if (value.empty()) return;
    show(name, value);
    record.text(name, value);
  }

  void add(std::string_view name, const std::map<std::string, std::string>& pairs) {
    Record all;
    for (const auto& [key, value] : pairs) {
      show(name, fmt::format("{}={}", key, value));
      all.text(key, value);
    }
    record.record(name, all);
  }

  std::vector<std::string> lines;
  Record record;
};

std::map<std::string, std::string> checksums_in(const ObjectInfo& info) {
  constexpr std::string_view kStart = "x-amz-checksum-";
  std::map<std::string, std::string> checksums;
  for (const auto& [name, value] : info.headers) {
    if (name.starts_with(kStart) && name != "x-amz-checksum-type") checksums[name.substr(kStart.size())] = value;
  }
  return checksums;
}

std::string encryption_of(const ObjectInfo& info) {
  if (info.headers.contains("x-amz-server-side-encryption-customer-algorithm")) return "SSE-C";
  const auto scheme = info.headers.find("x-amz-server-side-encryption");
  if (scheme == info.headers.end()) return "none";
  return scheme->second == "AES256" ? "SSE-S3" : scheme->second.starts_with("aws:kms") ? "SSE-KMS" : scheme->second;
}

struct Total {
  void add(uint64_t size) {
    bytes += size;
    ++objects;
  }

  uint64_t bytes = 0;
  uint64_t objects = 0;
};

void show_total(Console& console, const std::string& url, const Total& total) {
  console.answer({fmt::format("{:>10} {:>10} object{} {}", size_text(total.bytes), total.objects,
                              total.objects == 1 ? " " : "s", url)},
                 Record().text("url", url).count("bytes", total.bytes).count("objects", total.objects));
}

void measure(const Client& client, Console& console, const Location& place, const DiskUsageOptions& options) {
  const Location top = place.as_folder();
  bool found = false;
  Total total;
  std::map<std::string, Total> folders;
  const auto count = [&](const std::string& key, uint64_t size) {
    if (key != place.key && !key.starts_with(top.key)) return;
    found = true;
    const std::string name = key.substr(key == place.key ? key.rfind('/') + 1 : top.key.size());
    if (!options.filters.admit(name)) return;
    total.add(size);
    size_t slash = name.find('/');
    for (unsigned depth = 0; depth < options.depth && slash != std::string::npos; ++depth) {
      folders[name.substr(0, slash + 1)].add(size);
      slash = name.find('/', slash + 1);
    }
  };
  if (options.counts_versions) {
    for_each_version_page(client, {place.bucket, place.key}, [&](const ListVersionsResult& page) {
      for (const ListedVersion& version : page.versions) {
        if (!version.delete_marker) count(version.key, version.size);
      }
    });
  } else {
    if (place.key != top.key) {
      if (const auto object = find_in_listing(client, place, {})) count(object->key, object->size);
    }
    for_each_page(client, {top.bucket, top.key}, [&](const ListResult& page) {
      for (const ListedObject& object : page.objects) count(object.key, object.size);
    });
  }
  if (!found && !place.key.empty()) throw nothing_listed(top.url());
  for (const auto& [name, part] : folders) show_total(console, top.with(name).url(), part);
  show_total(console, place.url(), total);
}

}  // namespace

void show_object(const Client& client, Console& console, const StatOptions& options) {
  const Location object = Location::parse_object(options.url);
  const ObjectInfo info = head_or_explain(client,
                                          {.bucket = object.bucket,
                                           .key = object.key,
                                           .version_id = options.version_id,
                                           .customer_key = options.customer_key},
                                          "ls and du take folders", "give --sse-c-key-file");
  Facts facts;
  facts.add("url", object.url());
  facts.show("size", fmt::format("{} ({})", info.size, size_text(info.size)));
  facts.record.text("key", object.key).count("size", info.size);
  facts.add("last_modified", iso_time(info.last_modified));
  facts.add("etag", info.etag);
  facts.add("version_id", info.version_id);
  facts.add("content_type", info.attributes.content_type);
  facts.add("content_encoding", info.attributes.content_encoding);
  facts.add("content_language", info.attributes.content_language);
  facts.add("content_disposition", info.attributes.content_disposition);
  facts.add("cache_control", info.attributes.cache_control);
  facts.add("expires", info.attributes.expires);
  if (const auto label = info.headers.find("x-amz-storage-class"); label != info.headers.end()) {
    facts.add("storage_class", label->second);
  }
  facts.add("encryption", encryption_of(info));
  if (info.lock.mode != LockMode::none) {
    facts.add("lock_mode", info.lock.mode == LockMode::governance ? "GOVERNANCE" : "COMPLIANCE");
    facts.add("retain_until", iso_time(info.lock.retain_until));
  }
  if (info.lock.legal_hold) facts.add("legal_hold", "ON");
  facts.add("checksums", checksums_in(info));
  facts.add("metadata", info.attributes.metadata);
  try {
    facts.add("tags", client.get_object_tagging({object.bucket, object.key, options.version_id}));
  } catch (const Error& error) {
    if (error.code() != "AccessDenied" && error.code() != "NotImplemented") throw;
    console.warn(std::string("its tags are not shown: ") + error.what());
  }
  console.answer(facts.lines, facts.record);
}

void show_disk_usage(const Client& client, Console& console, const DiskUsageOptions& options) {
  options.filters.check();
  if (!Location::names_no_bucket(options.url)) return measure(client, console, Location::parse(options.url), options);
  for (const Bucket& bucket : client.list_buckets()) measure(client, console, {bucket.name, ""}, options);
}

void presign(const Client& client, Console& console, const std::string& url, PresignRequest request) {
  const Location object = Location::parse_object(url);
  request.bucket = object.bucket;
  request.key = object.key;
  const Time expiry = std::chrono::system_clock::now() + request.expires_in;
  const std::string link = client.presign(request);
  if (link.find("X-Amz-Security-Token=") != std::string::npos) {
    console.warn("the keys are temporary, so the URL also stops working when they expire");
  }
  console.answer({link}, Record().text("url", link).text("method", request.method).text("expires", iso_time(expiry)));
}

}  // namespace crowfly::cli
