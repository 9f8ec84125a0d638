#include <fmt/core.h>

#include <atomic>

#include "protocol/data/put_batch.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/location.h"
#include "sdk/cli/transfer/destination.h"
#include "sdk/cli/transfer/name_check.h"
#include "sdk/cli/transfer/servers.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::cli {
namespace {

constexpr size_t kGroupObjects = 64;
constexpr int kStreamAttempts = 3;
constexpr const char* kEncryptionRemedy = "turn on SSE-S3 there, or give --allow-unencrypted";

class BucketDestination final : public TransferDestination {
 public:
  BucketDestination(const Run& run, TransferSource& source, std::shared_ptr<client::Context> context)
      : run_(run),
        options_(run.options),
        source_(source),
        context_(std::move(context)),
        client_(context_),
        top_(Location::parse(options_.destination).as_folder()),
        server_(options_.copies_on_server() ? "" : server_name()) {
    if (options_.verifies() && !keeps_every_name(options_.copies_on_server() ? server_name() : server_)) {
      names_ = std::make_unique<NameCheck>(client_, top_, options_.is_dry_run, run_.stop);
    }
    // So that a bucket which is not there is an error.
    if (options_.command == TransferOptions::Command::sync)
      client_.list_objects({.bucket = top_.bucket, .max_keys = 1});
  }

  std::string url_of(const std::string& name) const override { return top_.with(name).url(); }

  bool takes(const Copy& copy) const override {
    if (names_) names_->check_spelling(key_of(copy));
    if (!key_of(copy).empty() || copy.original.size == 0) return !key_of(copy).empty();
    throw Error(ErrorKind::invalid_argument,
                source_.url_of(copy.original.name) + ": not copied, since its key would be empty");
  }

  void claim_name(Copy& copy) override {
    if (names_) copy.claim = names_->claim(key_of(copy));
  }

  bool needs_descriptions() const override { return !options_.copies_on_server(); }

  std::optional<Existing> find(const Copy& copy, const Origin& /*origin*/) override {
    try {
      ObjectInfo info = head(copy);
      const auto noted = info.attributes.metadata.extract(kMarkMetadata);
      const std::string mark = info.attributes.origin.empty() && noted ? noted.mapped() : info.attributes.origin;
      return Existing{info.size, info.etag, mark, info.version_id, info.attributes, client::is_encrypted(info)};
    } catch (const Error& error) {
      if (error.http_status() == 404) return std::nullopt;
      if (error.http_status() != 400) throw;
    }
    // An object with a customer's key refuses a HEAD. If it is the name that is refused, the write will say why.
    const std::optional<ListedObject> listed = find_in_listing(client_, top_.with(copy.name), run_.stop);
    if (!listed) return std::nullopt;
    return Existing{.size = listed->size, .etag = listed->etag, .is_encrypted = true, .has_customer_key = true};
  }

  bool is_described_alike(const Copy& copy, const Existing& existing) override {
    const Description description = source_.describe(copy.original);
    return is_alike(description.attributes, existing.attributes) &&
           (!description.is_encrypted || existing.is_encrypted || options_.allows_unencrypted) &&
           (options_.leaves_tags || description.tags == tags_of(copy));
  }

  bool has_bytes(const Copy& copy, const Existing& existing, const layout::Checksum& checksum) override {
    return read_back(copy, existing.etag, checksum).has_value();
  }

  size_t group_size() const override { return is_crowfly() ? kGroupObjects : 1; }

  // They share their reservation and their commit. A batch is encrypted as a whole, or not at all.
  void store_together(std::span<Copy> copies) override {
    if (!is_crowfly()) return;
    std::vector<Copy*> plain;
    std::vector<Copy*> encrypted;
    for (Copy& copy : copies) {
      if (copy.original.size <= protocol::kMaxRunBytes) (must_encrypt(copy) ? encrypted : plain).push_back(&copy);
    }
    store_batch(plain);
    store_batch(encrypted);
  }

  void store(Copy& copy) override try {
    if (options_.copies_on_server()) return copy_on_server(copy);
    if (must_encrypt(copy) && ignores_encryption_) throw not_encrypted(copy);
    const PutRequest request = request_for(copy);
    copy.stored = Stored::of(source_.open(copy.original) ? pull(copy, request) : push(copy, request));
  } catch (const Error& error) {
    if (refuses_storage_class(error) && !storage_class_of(copy).empty()) {
      copy.drops_storage_class = true;
      store(copy);
      return note_lost_class(copy);
    }
    if (is_crowfly() || options_.copies_on_server() || error.code() != "NotImplemented") throw;
    if (must_encrypt(copy)) throw with_remedy(error, kEncryptionRemedy);
    throw with_remedy(error, "if the server has no tags, give --no-tags; if it has no conditional writes, --overwrite");
  }

  void verify(Copy& copy) override {
    const Stored& stored = *copy.stored;
    if (names_ && !names_->is_listed(key_of(copy))) {
      // A later sync would take it for up to date. After a move, it could by now be another original's only copy.
      if (options_.command == TransferOptions::Command::sync) withdraw(copy);
      throw Error(ErrorKind::service,
                  url_of(copy.name) +
                      ": the server took the copy, but does not list it under this name; rename or "
                      "exclude the original, which was kept",
                  "NameNotKept");
    }
    if (!copy.reading) {
      // The server made it, and may have kept the original's digest or shared its very blocks.
      if (stored.etag == copy.original.etag && head(copy, stored.etag).size == copy.original.size) return;
      copy.reading = source_.read(copy.original, [](auto) {});
    }
    const std::optional<ObjectInfo> info = read_back(copy, stored.etag, copy.reading->checksum);
    if (!info) {
      withdraw(copy);
      throw Error(ErrorKind::corrupt, url_of(copy.name) + ": the copy did not read back right, and was deleted" +
                                          (is_crowfly() ? "; see crowfly admin status" : ""));
    }
    if (is_crowfly() || options_.copies_on_server()) return;
    // Some servers take what they do not support without a word.
    if (!storage_class_of(copy).empty() && !info->headers.contains("x-amz-storage-class")) note_lost_class(copy);
    if (must_encrypt(copy) && !client::is_encrypted(*info)) {
      ignores_encryption_ = true;
      withdraw(copy);
      throw not_encrypted(copy);
    }
    if (!copy.description.tags.empty() && tags_of(copy) != copy.description.tags) {
      withdraw(copy);
      throw Error(ErrorKind::service,
                  url_of(copy.name) + ": the server did not keep its tags, so the copy was deleted; give --no-tags",
                  "TagsNotKept");
    }
  }

  void list(const std::function<void(Original)>& visit) override {
    for_each_beneath(
        client_, top_, options_.filters, run_.stop,
        [&](const std::string& name, const ListedObject& object) { visit({name, object.size, 0, object.etag}); });
  }

  void remove(const Original& listed) override try {
    delete_if_unchanged(client_, top_.with(listed.name), listed.etag);
  } catch (const Error& error) {
    if (is_lost_race(error)) throw changed_since_listed(url_of(listed.name));
    if (error.code() != "NoSuchKey") throw;
  }

 private:
  // Another server gets nothing but plain S3.
  std::string server_name() const {
    if (options_.destination_server.endpoint.empty() && client_.is_crowfly(run_.stop)) return "Crowfly";
    client::Call call = client::Call::on_bucket("HEAD", top_.bucket);
    call.retry.stop = run_.stop;
    return std::string(context_->service.ask(call).header("server"));
  }

  bool is_crowfly() const { return server_ == "Crowfly"; }
  std::string key_of(const Copy& copy) const { return top_.key + copy.name; }

  std::string storage_class_of(const Copy& copy) const {
    const bool keeps = options_.command == TransferOptions::Command::move && !copy.drops_storage_class;
    return keeps ? copy.description.storage_class : "";
  }

  void note_lost_class(const Copy& copy) const {
    run_.console.warn(fmt::format("{}: the server has no storage class {}, so the copy has the standard one",
                                  url_of(copy.name), copy.description.storage_class));
  }

  static bool refuses_storage_class(const Error& error) {
    return error.code() == "InvalidStorageClass" || error.code() == "NotImplemented";
  }

  bool must_encrypt(const Copy& copy) const {
    return options_.encryption.server_side ||
           (!options_.allows_unencrypted && (copy.description.is_encrypted || copy.replaces_encrypted));
  }

  Error not_encrypted(const Copy& copy) const {
    return {ErrorKind::service,
            url_of(copy.name) + ": the server does not encrypt it, so no copy was left there; " + kEncryptionRemedy,
            "NotEncrypted"};
  }

  ObjectInfo head(const Copy& copy, const std::string& etag = "") const {
    return client_.head_object(
        {top_.bucket, key_of(copy), Conditions{etag}, "", run_.stop, options_.encryption.customer_key});
  }

  Tags tags_of(const Copy& copy) const try {
    return client_.get_object_tagging({top_.bucket, key_of(copy)});
  } catch (const Error& error) {
    if (error.code() != "NotImplemented") throw;
    return {};
  }

  // Nothing unless it has those bytes.
  std::optional<ObjectInfo> read_back(const Copy& copy, const std::string& etag, const layout::Checksum& checksum) try {
    layout::Hasher hasher = new_hasher();
    const GetRequest request{.bucket = top_.bucket,
                             .key = key_of(copy),
                             .conditions = Conditions{etag},
                             .stop = run_.stop,
                             .customer_key = options_.encryption.customer_key};
    GetResult result = client_.get_object(request, [&hasher](auto bytes) { hasher.update(bytes); });
    return hasher.finish() == checksum ? std::optional(std::move(result.info)) : std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::corrupt) throw;
    return std::nullopt;
  }

  void withdraw(const Copy& copy) {
    delete_if_unchanged(client_, top_.with(copy.name), copy.stored->etag, copy.stored->version_id);
  }

  PutRequest request_for(const Copy& copy) const {
    PutRequest request{top_.bucket, key_of(copy), options_.given_attributes().value_or(copy.description.attributes),
                       copy.conditions, copy.original.size};
    request.stop = run_.stop;
    request.tags = copy.description.tags;
    request.attributes.storage_class = storage_class_of(copy);
    if (!copy.mark.empty())
      (is_crowfly() ? request.attributes.origin : request.attributes.metadata[kMarkMetadata]) = copy.mark;
    request.encryption = options_.encryption;
    // AWS encrypts every object, and asking it to would override a bucket's KMS key.
    if (must_encrypt(copy) && request.encryption.customer_key.empty() && server_ != "AmazonS3") {
      request.encryption.server_side = true;
    }
    return request;
  }

  void advance(size_t bytes) const { run_.console.advance(static_cast<int64_t>(bytes), std::nullopt); }

  PutResult pull(Copy& copy, const PutRequest& request) {
    return client::put_replayable(*context_, request, [&]() -> Source {
      const auto hasher = std::make_shared<layout::Hasher>(new_hasher());
      return [this, &copy, hasher, next = source_.open(copy.original)](std::span<std::byte> room) {
        const size_t count = next(room);
        if (options_.verifies()) hasher->update(room.first(count));
        if (count == 0) copy.reading = Reading{hasher->finish()};
        advance(count);
        return count;
      };
    });
  }

  // A stream cannot start again by itself, as it must after a device is lost.
  PutResult push(Copy& copy, const PutRequest& request) {
    for (int attempts = 1;; ++attempts) {
      try {
        Writer writer = client_.open_writer(request);
        copy.reading = source_.read(copy.original, [&](std::span<const std::byte> bytes) {
          writer.write(bytes);
          advance(bytes.size());
        });
        return writer.commit();
      } catch (const Error& error) {
        const bool may_pass = error.code() == "DeviceError" || error.kind() == ErrorKind::expired;
        if (!may_pass || attempts == kStreamAttempts) throw;
        run_.console.warn(std::string("starting again: ") + error.what());
      }
    }
  }

  void store_batch(const std::vector<Copy*>& copies) {
    PutObjectsRequest batch{.bucket = top_.bucket, .stop = run_.stop};
    std::vector<std::pair<Copy*, std::vector<std::byte>>> members;
    members.reserve(copies.size());
    for (Copy* copy : copies) {
      std::vector<std::byte> all;
      const bool is_read = succeeds([&] {
        copy->reading =
            source_.read(copy->original, [&all](auto bytes) { all.insert(all.end(), bytes.begin(), bytes.end()); });
      });
      if (!is_read) continue;
      PutRequest one = request_for(*copy);
      batch.objects.push_back({std::move(one.key), members.emplace_back(copy, std::move(all)).second,
                               std::move(one.attributes), std::move(one.tags), one.lock, one.encryption,
                               one.conditions});
    }
    std::vector<PutResult> results;
    if (!succeeds([&] { results = client_.put_objects(batch); })) return;
    for (size_t i = 0; i < results.size(); ++i) {
      members[i].first->stored = Stored::of(results[i]);
      advance(results[i].bytes);
    }
  }

  static bool succeeds(const std::function<void()>& step) try {
    step();
    return true;
  } catch (const Error& error) {
    if (ends_all(error)) throw;
    return false;
  }

  void copy_on_server(Copy& copy) {
    const Location from = Location::parse(options_.source).as_folder().with(copy.original.name);
    CopyRequest request = server_copy(options_, from, top_.with(copy.name), run_.stop);
    if (options_.verifies()) request.source_conditions.if_match = copy.original.etag;
    if (const std::string label = storage_class_of(copy); !label.empty()) {
      if (!request.attributes) request.attributes = copy.description.attributes;
      request.attributes->storage_class = label;
    }
    try {
      copy.stored = Stored::of(copy_or_explain(client_, request));
    } catch (const Error& error) {
      if (!is_lost_race(error)) throw;
      throw changed_meanwhile(from.url(), ErrorKind::service, error.code());
    }
  }

  const Run& run_;
  const TransferOptions& options_;
  TransferSource& source_;
  const std::shared_ptr<client::Context> context_;
  const Client client_;
  const Location top_;
  const std::string server_;          // Its name for itself.
  std::unique_ptr<NameCheck> names_;  // Null if the server keeps every name, or nothing is verified.
  std::atomic<bool> ignores_encryption_ = false;
};

}  // namespace

std::unique_ptr<TransferDestination> bucket_destination(const Run& run, TransferSource& source,
                                                        std::shared_ptr<client::Context> context) {
  return std::make_unique<BucketDestination>(run, source, std::move(context));
}

}  // namespace crowfly::cli
