#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <utility>

#include "layout/checksum.h"
#include "platform/text.h"
#include "protocol/data/put_batch.h"
#include "sdk/cli/format.h"
#include "sdk/cli/interrupt.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/location.h"
#include "sdk/cli/sync/origin.h"
#include "sdk/cli/sync/source.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::cli {
namespace {

constexpr size_t kGroupObjects = 64;
constexpr uint64_t kGroupBytes = 8 << 20;
constexpr int kStreamAttempts = 3;

struct Share {
  static Share parse(const std::string& text) {
    Share share;
    const char* end = text.data() + text.size();
    const char* slash = std::from_chars(text.data(), end, share.number).ptr;
    const bool is_whole = slash != end && *slash == '/' && std::from_chars(slash + 1, end, share.of).ptr == end;
    if (is_whole && share.number >= 1 && share.number <= share.of) return share;
    throw UsageError("--split takes I/N, from 1/N to N/N, not " + text);
  }

  // Nodes of different releases must agree on this.
  bool has(const std::string& name) const {
    const std::string digest = layout::checksum(layout::Algorithm::md5, platform::bytes_of(name)).digest;
    return std::stoul(platform::to_hex(digest.substr(0, 4)), nullptr, 16) % of == number - 1;
  }

  unsigned number = 0;
  unsigned of = 0;
};

// Such an object refuses a HEAD, so only a listing describes it.
bool has_customer_key(const ObjectInfo& existing) { return existing.headers.empty(); }

bool is_lost_race(const Error& error) { return error.http_status() == 412; }

layout::Hasher new_hasher() { return layout::Hasher(layout::Algorithm::crc64nvme); }

class Sync {
 public:
  Sync(const Config& config, Console& console, const SyncOptions& options)
      : client_(config),
        console_(console),
        options_(options),
        share_(Share::parse(options.split)),
        to_(Location::parse(options.destination).as_folder()),
        source_(Location::is_url(options.source) ? bucket_source(config, options, interrupt_.token())
                                                 : folder_source(options.source, console, interrupt_.token())) {}

  void run() {
    if (!client_.is_crowfly(interrupt_.token())) {
      throw Error(ErrorKind::protocol, "sync copies to a Crowfly gateway, and the endpoint does not answer as one");
    }
    client_.list_objects({.bucket = to_.bucket, .max_keys = 1});  // So that a bucket which is not there is an error.
    Jobs jobs(options_.jobs);
    std::vector<Original> group;
    uint64_t group_bytes = 0;
    const auto add_group = [&] {
      jobs.add([this, small = std::exchange(group, {})] { copy_small(small); });
      group_bytes = 0;
    };
    source_->list([&](Original original) {
      if (!share_.has(original.name) || key_of(original).empty()) return;
      if (original.size > protocol::kMaxRunBytes) return jobs.add([this, original] { copy_large(original); });
      group_bytes += original.size;
      group.push_back(std::move(original));
      if (group.size() == kGroupObjects || group_bytes >= kGroupBytes) add_group();
    });
    add_group();
    jobs.finish();
    summarise();
  }

 private:
  // What was read of an original.
  struct Reading {
    layout::Checksum checksum;
    bool is_vouched_for = false;
  };

  struct Fetched {
    const Original* original = nullptr;
    ObjectToPut object;
    std::vector<std::byte> bytes;
    Reading reading;
  };

  std::string key_of(const Original& original) const { return to_.key + original.name; }

  // One object's failure does not end the rest.
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (ends_all(error) || error.code() == "InsufficientStorage") throw;
      console_.fail(error);
    }
  }

  Reading read(const Original& original, const Sink& sink) {
    layout::Hasher hasher = new_hasher();
    const bool is_vouched_for = source_->read(original, [&](std::span<const std::byte> bytes) {
      hasher.update(bytes);
      sink(bytes);
    });
    return {hasher.finish(), is_vouched_for};
  }

  bool copy_matches(const Original& original, const std::string& etag, const layout::Checksum& checksum) try {
    layout::Hasher hasher = new_hasher();
    client_.get_object(
        {.bucket = to_.bucket, .key = key_of(original), .conditions = {etag}, .stop = interrupt_.token()},
        [&hasher](std::span<const std::byte> bytes) { hasher.update(bytes); });
    return hasher.finish() == checksum;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::corrupt) throw;
    return false;
  }

  bool is_described_alike(const Original& original, const ObjectInfo& copy) {
    const auto [attributes, tags, is_encrypted] = source_->describe(original);
    const auto fields = [](const Attributes& of) {
      return std::tie(of.cache_control, of.content_disposition, of.content_encoding, of.content_language, of.expires,
                      of.metadata);
    };
    return fields(attributes) == fields(copy.attributes) && (!is_encrypted || client::is_encrypted(copy)) &&
           (attributes.content_type.empty() || attributes.content_type == copy.attributes.content_type) &&
           (options_.leaves_tags || tags == client_.get_object_tagging({to_.bucket, key_of(original)}));
  }

  std::optional<ObjectInfo> find_existing(const Original& original) {
    const std::string key = key_of(original);
    try {
      return client_.head_object({.bucket = to_.bucket, .key = key, .stop = interrupt_.token()});
    } catch (const Error& error) {
      if (error.http_status() == 404) return std::nullopt;
      if (error.http_status() != 400) throw;
    }
    try {
      const ListResult page =
          client_.list_objects({.bucket = to_.bucket, .prefix = key, .max_keys = 1, .stop = interrupt_.token()});
      if (page.objects.empty() || page.objects[0].key != key) return std::nullopt;
      ObjectInfo listed;
      listed.size = page.objects[0].size;
      listed.etag = page.objects[0].etag;
      return listed;
    } catch (const Error& error) {
      if (error.http_status() != 400) throw;
      return std::nullopt;  // It is the name that is refused, and the write will say why.
    }
  }

  bool is_up_to_date(const Original& original, const Origin& origin, const ObjectInfo& copy) {
    if (copy.size != original.size || has_customer_key(copy)) return false;
    const bool is_file = original.etag.empty();
    if (origin.is_current(copy)) {
      if (!options_.compares_bytes) return true;
    } else if (!is_file && origin.owns(copy)) {
      return false;  // A new copy costs no more than comparing, and later runs then trust its mark.
    }
    if (!is_file && !is_described_alike(original, copy)) return false;
    if (copy.etag == original.etag && !options_.compares_bytes) return true;
    return copy_matches(original, copy.etag, read(original, [](auto) {}).checksum);
  }

  Error kept(const Original& original) const {
    return {ErrorKind::service,
            fmt::format("{}: it was kept, since it differs from {} and is not sync's copy of that; --overwrite "
                        "replaces it",
                        to_.with(original.name).url(), source_->url_of(original)),
            "DestinationChanged"};
  }

  // The write that the original needs, without its bytes, if it needs one. Throws Error if the destination is kept.
  std::optional<ObjectToPut> plan(const Original& original) {
    const Origin origin(*source_, original);
    const std::optional<ObjectInfo> existing = find_existing(original);
    if (existing && is_up_to_date(original, origin, *existing)) {
      ++up_to_date_;
      return std::nullopt;
    }
    if (existing && !origin.owns(*existing) && !options_.overwrites) throw kept(original);
    if (options_.is_dry_run) {
      report(original, "would copy", Record());
      return std::nullopt;
    }
    Description description = source_->describe(original);
    ObjectToPut object;
    object.key = key_of(original);
    object.attributes = std::move(description.attributes);
    object.attributes.origin = origin.mark();
    object.tags = std::move(description.tags);
    const bool replaces_encrypted = existing && (has_customer_key(*existing) || client::is_encrypted(*existing));
    object.encryption.server_side = description.is_encrypted || replaces_encrypted;
    // Something else may write it before the commit.
    if (!options_.overwrites) object.conditions = existing ? Conditions{existing->etag} : Conditions{"", "*"};
    return object;
  }

  // For a write whose condition failed. What is in its way may be the same copy: an earlier attempt's, or another
  // node's.
  void settle_lost_race(const Original& original, const std::optional<Reading>& reading) {
    const std::optional<ObjectInfo> existing = find_existing(original);
    if (!existing || !Origin(*source_, original).is_current(*existing)) throw kept(original);
    if (!reading) {
      ++up_to_date_;
      return;
    }
    read_back(original, *reading, existing->etag, existing->version_id);
    report(original, "copy", Record().text("etag", existing->etag));
  }

  // A stream cannot start again by itself, as it must after a device is lost.
  void copy_large(const Original& original) {
    attempt([&] {
      const std::optional<ObjectToPut> object = plan(original);
      if (!object) return;
      const PutRequest request{
          to_.bucket, object->key,        object->attributes, object->conditions, original.size,
          {},         interrupt_.token(), object->tags,       object->lock,       object->encryption};
      for (int attempts = 1;; ++attempts) {
        try {
          Writer writer = client_.open_writer(request);
          const Reading reading = read(original, [&](std::span<const std::byte> bytes) {
            writer.write(bytes);
            console_.advance(static_cast<int64_t>(bytes.size()), std::nullopt);
          });
          return verify(original, reading, writer.commit());
        } catch (const Error& error) {
          if (is_lost_race(error)) return settle_lost_race(original, std::nullopt);
          const bool may_pass = error.code() == "DeviceError" || error.kind() == ErrorKind::expired;
          if (!may_pass || attempts == kStreamAttempts) throw;
          console_.warn(std::string("starting again: ") + error.what());
        }
      }
    });
  }

  void copy_small(const std::vector<Original>& originals) {
    // A batch is encrypted as a whole, or not at all.
    std::vector<Fetched> plain;
    std::vector<Fetched> encrypted;
    for (const Original& original : originals) {
      attempt([&] {
        std::optional<ObjectToPut> object = plan(original);
        if (!object) return;
        std::vector<std::byte> all;
        const Reading reading =
            read(original, [&all](auto bytes) { all.insert(all.end(), bytes.begin(), bytes.end()); });
        std::vector<Fetched>& batch = object->encryption.server_side ? encrypted : plain;
        batch.push_back({&original, *std::move(object), std::move(all), reading});
      });
    }
    store_batch(plain);
    store_batch(encrypted);
  }

  // They share their reservation and their commit.
  void store_batch(const std::vector<Fetched>& fetched) {
    PutObjectsRequest request{.bucket = to_.bucket, .stop = interrupt_.token()};
    for (const Fetched& one : fetched) request.objects.emplace_back(one.object).bytes = one.bytes;
    std::vector<PutResult> results;
    try {
      results = client_.put_objects(request);
    } catch (const Error& error) {
      if (ends_all(error)) throw;  // Otherwise each goes by itself, to find the one at fault.
    }
    for (size_t i = 0; i < fetched.size(); ++i) {
      attempt([&] {
        const Original& original = *fetched[i].original;
        try {
          const PutResult result =
              results.empty() ? client_.put_objects({to_.bucket, {request.objects[i]}, request.stop})[0] : results[i];
          console_.advance(static_cast<int64_t>(result.bytes), std::nullopt);
          verify(original, fetched[i].reading, result);
        } catch (const Error& error) {
          if (!is_lost_race(error)) throw;
          settle_lost_race(original, fetched[i].reading);
        }
      });
    }
  }

  void read_back(const Original& original, const Reading& reading, const std::string& etag,
                 const std::string& version_id) {
    if (!copy_matches(original, etag, reading.checksum)) {
      client_.delete_object({to_.bucket, key_of(original), Conditions{etag}, version_id});
      throw Error(ErrorKind::corrupt,
                  to_.with(original.name).url() +
                      ": the copy did not read back right, and was deleted; see crowfly admin status");
    }
    if (!reading.is_vouched_for && !original.etag.empty()) ++unvouched_;
  }

  void verify(const Original& original, const Reading& reading, const PutResult& stored) {
    read_back(original, reading, stored.etag, stored.version_id);
    const bool is_direct = stored.route.path == Path::direct;
    Record record;
    record.text("etag", stored.etag).text("path", is_direct ? "direct" : "gateway");
    report(original, "copy", record.text_if_any("transport", stored.route.transport), ", " + route_text(stored.route));
  }

  void report(const Original& original, const char* action, Record record, const std::string& route = "") {
    ++copied_;
    copied_bytes_ += original.size;
    const std::string from = source_->url_of(original);
    const std::string to = to_.with(original.name).url();
    record.text("action", action).text("source", from).text("destination", to).count("bytes", original.size);
    console_.report(fmt::format("{}: {} to {} ({}{})", action, from, to, size_text(original.size), route), record);
  }

  void summarise() {
    if (unvouched_ > 0) {
      console_.warn(fmt::format("the ETags of {} objects are no MD5 of their bytes, and so could not be checked",
                                unvouched_.load()));
    }
    Record record;
    record.text("action", "summary").count("copied", copied_).count("bytes", copied_bytes_);
    record.count("up_to_date", up_to_date_).count("failed", console_.failures()).flag("dry_run", options_.is_dry_run);
    console_.answer({fmt::format("{} {}, {}; {} up to date; {} failed", options_.is_dry_run ? "would copy" : "copied",
                                 copied_.load(), size_text(copied_bytes_), up_to_date_.load(), console_.failures())},
                    record);
  }

  const Interrupt interrupt_;
  const Client client_;
  Console& console_;
  const SyncOptions& options_;
  const Share share_;
  const Location to_;
  const std::unique_ptr<SyncSource> source_;
  std::atomic<uint64_t> copied_ = 0;
  std::atomic<uint64_t> copied_bytes_ = 0;
  std::atomic<uint64_t> up_to_date_ = 0;
  std::atomic<uint64_t> unvouched_ = 0;
};

}  // namespace

void sync(const Config& config, Console& console, const SyncOptions& options) {
  if (!Location::is_url(options.destination)) {
    throw UsageError("the destination must start with s3:// or crowfly://; crowfly cp -r copies to a folder");
  }
  if (!Location::is_url(options.source) && !options.source_endpoint.empty()) {
    throw UsageError("--source-endpoint-url goes with a source in S3");
  }
  Config direct = config;
  direct.min_direct_write_bytes = 0;
  Sync(direct, console, options).run();
}

}  // namespace crowfly::cli
