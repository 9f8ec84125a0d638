#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "sdk/cli/location.h"
#include "sdk/cli/transfer/etag_check.h"
#include "sdk/cli/transfer/name_check.h"
#include "sdk/cli/transfer/origin.h"
#include "sdk/cli/transfer/servers.h"
#include "sdk/cli/transfer/source.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::cli {
namespace {

constexpr size_t kSampleObjects = 8;
constexpr uint64_t kMostSampleBytes = 64 << 20;

std::string header_of(const ObjectInfo& info, const std::string& name) {
  const auto header = info.headers.find(name);
  return header == info.headers.end() ? "" : header->second;
}

std::string server_of(const ObjectInfo& info) { return header_of(info, "server"); }

// By the server's clock. The epoch if it does not say.
Time time_of_reply(const ObjectInfo& info) { return client::parse_http_time(header_of(info, "date")); }

int64_t as_ns(Time time) { return std::chrono::nanoseconds(time.time_since_epoch()).count(); }

class BucketSource final : public TransferSource {
 public:
  BucketSource(const Run& run, std::shared_ptr<client::Context> context, const std::string& server)
      : run_(run),
        context_(std::move(context)),
        client_(context_),
        top_(Location::parse(run.options.source).as_folder()),
        server_(server.empty() ? "" : server + ' '),
        customer_key_(Location::is_url(run.options.destination) ? run.options.source_customer_key
                                                                : run.options.encryption.customer_key),
        asks_for_tags_(!run.options.leaves_tags && Location::is_url(run.options.destination) &&
                       !run.options.copies_on_server()) {}

  std::string url_of(const std::string& name) const override { return top_.with(name).url(); }

  std::string identity_of(const std::string& name) const override { return server_ + url_of(name); }

  void list(const std::function<void(Original)>& visit) override {
    const bool found = for_each_beneath(client_, top_, run_.options.filters, run_.stop,
                                        [&](const std::string& name, const ListedObject& object) {
                                          visit({name, object.size, as_ns(object.last_modified), object.etag});
                                        });
    const bool may_be_empty = top_.key.empty() && is_sync();
    if (!found && !may_be_empty) throw nothing_listed(top_.url());
  }

  Original look_up(const std::string& name) override {
    const ObjectInfo info = head(name, "");
    // It could be another name for the destination itself.
    if (!keeps_every_name(server_of(info)) && is_unclean_path(top_.key + name) &&
        !find_in_listing(client_, top_.with(name), run_.stop)) {
      throw Error(ErrorKind::service,
                  url_of(name) + ": the server takes this for another key; give that key as ls shows it",
                  "NameNotKept");
    }
    return {name, info.size, as_ns(info.last_modified), info.etag};
  }

  bool has(const std::string& name) override try {
    head(name, "");
    return true;
  } catch (const Error& error) {
    // Either the name is refused, or the object has a customer's key.
    if (error.http_status() == 400) return find_in_listing(client_, top_.with(name), run_.stop).has_value();
    if (error.http_status() != 404) throw;
    return false;
  }

  Description describe(const Original& original) override try {
    return description_of(original);
  } catch (const Error& error) {
    throw explained(error, original);
  }

  Reading read(const Original& original, const Sink& sink) override {
    const bool verifies = run_.options.verifies();
    EtagCheck check = check_of(original, verifies && !is_crowfly_ && !run_.options.ignores_etags);
    Reading reading = fetch(original, [&](std::span<const std::byte> bytes) {
      check.update(bytes);
      sink(bytes);
    });
    if (!verifies) return reading;
    const GetResult& got = reading.object;
    // Crowfly checks all that it reads against checksums of its own.
    if (got.route.path == Path::direct || server_of(got.info) == "Crowfly") is_crowfly_ = true;
    const std::optional<bool> matches = check.matches();
    if (is_crowfly_ || got.matched_checksum || matches == true) return reading;
    if (matches == false && should_be_md5(got.info)) {
      throw Error(ErrorKind::corrupt, url_of(original.name) +
                                          ": its bytes do not match its ETag, so it was not copied; if this "
                                          "server's ETags are not MD5 digests, give --ignore-etags");
    }
    if (fetch(original, [](auto) {}).checksum != reading.checksum) {
      throw Error(ErrorKind::corrupt, url_of(original.name) + ": two readings of it differ, so it was not copied");
    }
    reading.was_read_twice = true;
    return reading;
  }

  // Some servers ignore a DELETE's condition, and a change of metadata alone keeps the ETag.
  void remove(const Original& original, const Description& then, const Reading& /*reading*/) override try {
    const Description now = description_of(original);
    if (now.last_modified != then.last_modified || now.version_id != then.version_id || now.tags != then.tags ||
        now.is_encrypted != then.is_encrypted || now.storage_class != then.storage_class || now.is_locked ||
        !is_alike(now.attributes, then.attributes)) {
      throw changed_since_copied(url_of(original.name));
    }
    delete_if_unchanged(client_, top_.with(original.name), original.etag);
  } catch (const Error& error) {
    if (error.http_status() != 412) throw;
    throw changed_since_copied(url_of(original.name));
  }

 private:
  ObjectInfo head(const std::string& name, const std::string& etag) const {
    ObjectInfo info =
        head_or_explain(client_, {top_.bucket, top_.key + name, Conditions{etag}, "", run_.stop, customer_key_},
                        run_.options.recursive ? "it was deleted meanwhile" : kFolderRemedy, key_remedy());
    if (etag.starts_with('"') && info.etag != etag) throw Error(ErrorKind::service, "", "PreconditionFailed", 412);
    return info;
  }

  const char* key_remedy() const {
    if (is_sync()) return "sync cannot read it, but cp can";
    return Location::is_url(run_.options.destination) ? "give --sse-c-source-key-file" : "give --sse-c-key-file";
  }

  bool is_sync() const { return run_.options.command == TransferOptions::Command::sync; }

  // S3's times are whole seconds, so a rewrite of the same bytes within the second would match the copy's mark for
  // ever, whatever its metadata and encryption. This asks again once the server's clock has left that second.
  ObjectInfo head_once_settled(const Original& original) const {
    constexpr std::chrono::milliseconds kPause(50);
    constexpr int kMostPauses = 60;  // Its clock may stand still.
    constexpr std::chrono::seconds kSecond(1);
    ObjectInfo info = head(original.name, original.etag);
    const Time written = Time() + std::chrono::nanoseconds(original.modified_ns);
    if (written == Time() || std::chrono::abs(time_of_reply(info) - written) > kSecond) return info;
    for (int pauses = 0; pauses < kMostPauses && time_of_reply(info) <= written; ++pauses) {
      std::this_thread::sleep_for(kPause);
      info = head(original.name, original.etag);
    }
    // A reply is dated after the object is looked up.
    return head(original.name, original.etag);
  }

  Description description_of(const Original& original) {
    ObjectInfo info = is_sync() ? head_once_settled(original) : head(original.name, original.etag);
    // Its own mark says nothing of the copy.
    info.attributes.origin.clear();
    info.attributes.metadata.erase(kMarkMetadata);
    Tags tags = tags_of(top_.key + original.name);
    const std::string storage_class = header_of(info, "x-amz-storage-class");
    return {.attributes = info.attributes,
            .tags = std::move(tags),
            .is_encrypted = client::is_encrypted(info),
            .last_modified = info.last_modified,
            .version_id = info.version_id,
            .storage_class = storage_class == "STANDARD" ? "" : storage_class,
            .is_locked = info.lock.legal_hold || info.lock.retain_until > time_of_reply(info)};
  }

  Reading fetch(const Original& original, const Sink& sink) {
    const bool verifies = run_.options.verifies();
    const GetRequest request{.bucket = top_.bucket,
                             .key = top_.key + original.name,
                             .conditions = Conditions{verifies ? original.etag : ""},
                             .stop = run_.stop,
                             .customer_key = customer_key_};
    layout::Hasher hasher = new_hasher();
    bool is_in_sink = false;  // Its errors are the destination's.
    GetResult result;
    try {
      result = client_.get_object(request, [&](std::span<const std::byte> bytes) {
        if (verifies) hasher.update(bytes);
        is_in_sink = true;
        sink(bytes);
        is_in_sink = false;
      });
    } catch (const Error& error) {
      if (is_in_sink) throw;
      throw explained(error, original);
    }
    if (verifies && result.bytes != original.size) {
      throw Error(ErrorKind::protocol, url_of(original.name) + ": it has another size than the listing gave");
    }
    return {hasher.finish(), std::move(result)};
  }

  EtagCheck check_of(const Original& original, bool is_wanted) {
    return {is_wanted ? original.etag : "", original.size,
            [this, key = top_.key + original.name](unsigned part) { return part_bytes(key, part); }};
  }

  // An ETag can look like a digest and be none: an encrypted object's, or any of MinIO's under --no-compat. Those end
  // in -1, which shows even behind a proxy that hides the server's name.
  bool should_be_md5(const ObjectInfo& info) {
    if (client::is_encrypted(info) || server_of(info).starts_with("MinIO") || info.etag.ends_with("-1\"")) return false;
    const std::lock_guard lock(mutex_);
    if (!has_md5_etags_) has_md5_etags_ = sample_etags();
    return *has_md5_etags_;
  }

  // Of a server that is not known. Damage strikes few objects, and another kind of ETag nearly all.
  bool sample_etags() {
    std::vector<ListedObject> sample =
        client_.list_objects({.bucket = top_.bucket, .prefix = top_.key, .stop = run_.stop}).objects;
    std::erase_if(sample, [](const ListedObject& one) { return one.size == 0 || one.size > kMostSampleBytes; });
    std::ranges::sort(sample, {}, &ListedObject::size);
    sample.resize(std::min(sample.size(), kSampleObjects));
    size_t right = 0;
    size_t wrong = 0;
    for (const ListedObject& object : sample) {
      const Original original{object.key.substr(top_.key.size()), object.size, 0, object.etag};
      EtagCheck check = check_of(original, /*is_wanted=*/true);
      try {
        if (client::is_encrypted(fetch(original, [&](auto bytes) { check.update(bytes); }).object.info)) continue;
        if (const std::optional<bool> matches = check.matches()) ++(*matches ? right : wrong);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::cancelled) throw;  // Otherwise its own copy will say what is wrong.
      }
    }
    return wrong < 2 || wrong <= 2 * right;
  }

  Error explained(const Error& error, const Original& original) const {
    // A server may break off one object alone. If it answers nothing else either, that ends the run.
    if (error.kind() == ErrorKind::network) {
      client_.list_objects({.bucket = top_.bucket, .prefix = top_.key, .max_keys = 1, .stop = run_.stop});
      return {ErrorKind::service, error.what(), error.code()};
    }
    if (error.http_status() != 412) return error;
    return changed_meanwhile(url_of(original.name), ErrorKind::service, error.code());
  }

  // Asked of each object, since not every server's HEAD says whether there are any.
  Tags tags_of(const std::string& key) {
    if (!asks_for_tags_) return {};
    try {
      return client_.get_object_tagging({top_.bucket, key});
    } catch (const Error& error) {
      if (error.code() == "AccessDenied") throw with_remedy(error, "let the key read tags, or give --no-tags");
      if (error.code() != "NotImplemented") throw;
      asks_for_tags_ = false;
      return {};
    }
  }

  std::optional<uint64_t> part_bytes(const std::string& key, unsigned part) {
    client::Call call = client::Call::on_object("HEAD", top_.bucket, key);
    call.query.emplace_back("partNumber", std::to_string(part));
    call.retry.stop = run_.stop;
    const client::HttpReply reply = context_->service.ask(call);
    return reply.ok() ? std::optional(client::parse_number(reply.header("content-length"))) : std::nullopt;
  }

  const Run& run_;
  const std::shared_ptr<client::Context> context_;
  const Client client_;
  const Location top_;
  const std::string server_;
  const std::string customer_key_;
  std::atomic<bool> asks_for_tags_;
  std::atomic<bool> is_crowfly_ = false;
  std::mutex mutex_;
  std::optional<bool> has_md5_etags_;
};

}  // namespace

bool is_alike(const Attributes& original, const Attributes& copy) {
  const auto fields = [](const Attributes& of) {
    return std::tie(of.cache_control, of.content_disposition, of.content_encoding, of.content_language, of.expires,
                    of.metadata);
  };
  return fields(original) == fields(copy) &&
         (original.content_type.empty() || original.content_type == copy.content_type);
}

std::unique_ptr<TransferSource> bucket_source(const Run& run, std::shared_ptr<client::Context> context,
                                              const std::string& server) {
  return std::make_unique<BucketSource>(run, std::move(context), server);
}

}  // namespace crowfly::cli
