#include <algorithm>
#include <atomic>

#include "platform/process.h"
#include "sdk/cli/location.h"
#include "sdk/cli/sync/etag_check.h"
#include "sdk/cli/sync/source.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/fields.h"

namespace crowfly::cli {
namespace {

using platform::variable;

// It never has the destination's keys, nor trusts what only the destination is trusted by.
Config config_of_another(const Config& own, const SyncOptions& options) {
  Config config{.endpoint = options.source_endpoint, .ca_bundle = options.source_ca_bundle, .path = Path::gateway};
  config.log = own.log;
  config.credentials = {variable("CROWFLY_SOURCE_ACCESS_KEY_ID"), variable("CROWFLY_SOURCE_SECRET_ACCESS_KEY"),
                        variable("CROWFLY_SOURCE_SESSION_TOKEN")};
  if (!options.source_profile.empty()) {
    const Config profile = Config::from_environment(options.source_profile);
    config.credentials = profile.credentials;
    config.credentials_provider = profile.credentials_provider;
    config.region = profile.region;
  }
  if (!options.source_region.empty()) config.region = options.source_region;
  if (!config.credentials_provider &&
      (config.credentials.access_key.empty() || config.credentials.secret_key.empty())) {
    throw UsageError(
        "the source needs keys of its own: give a --source-profile that has them, or set CROWFLY_SOURCE_ACCESS_KEY_ID "
        "and CROWFLY_SOURCE_SECRET_ACCESS_KEY");
  }
  return config;
}

// That of an encrypted object need not be, nor that of one which Crowfly took by the direct path.
bool has_md5_etag(const ObjectInfo& info) {
  const auto server = info.headers.find("server");
  return !client::is_encrypted(info) && (server == info.headers.end() || server->second != "Crowfly");
}

// A key without direct access is not told which cluster it is, and then only the endpoints can be compared.
bool is_one_cluster(const Config& source, const Config& destination) try {
  return Client(source).list_devices().cluster == Client(destination).list_devices().cluster;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::no_direct_path) throw;
  const auto sources = client::Endpoint::parse_list(source.endpoint);
  const auto destinations = client::Endpoint::parse_list(destination.endpoint);
  return std::ranges::find_first_of(sources, destinations) != sources.end() && Client(source).is_crowfly();
}

class BucketSource final : public SyncSource {
 public:
  BucketSource(Config config, const SyncOptions& options, std::stop_token stop)
      : context_(std::make_shared<client::Context>(std::move(config))),
        client_(context_),
        top_(Location::parse(options.source).as_folder()),
        server_(options.source_endpoint.empty() ? "" : context_->service.endpoint().url() + ' '),
        stop_(std::move(stop)),
        asks_for_tags_(!options.leaves_tags) {}

  std::string url_of(const Original& original) const override { return top_.with(original.name).url(); }

  std::string identity_of(const Original& original) const override { return server_ + url_of(original); }

  void list(const std::function<void(Original)>& visit) override {
    bool found = false;
    for_each_page(client_, {.bucket = top_.bucket, .prefix = top_.key, .stop = stop_}, [&](const ListResult& page) {
      for (const ListedObject& object : page.objects) {
        found = true;
        visit({object.key.substr(top_.key.size()), object.size,
               std::chrono::nanoseconds(object.last_modified.time_since_epoch()).count(), object.etag});
      }
    });
    if (!found && !top_.key.empty()) throw nothing_listed(top_.url());
  }

  Description describe(const Original& original) override try {
    const std::string key = top_.key + original.name;
    const ObjectInfo info = client_.head_object({top_.bucket, key, {.if_match = original.etag}, "", stop_});
    Tags tags = tags_of(key);
    return {info.attributes, std::move(tags), client::is_encrypted(info)};
  } catch (const Error& error) {
    throw explained(error, original);
  }

  bool read(const Original& original, const Sink& sink) override try {
    const std::string key = top_.key + original.name;
    EtagCheck check(original.etag, original.size, [&](unsigned part) { return part_bytes(key, part); });
    const GetRequest request{.bucket = top_.bucket, .key = key, .conditions = {original.etag}, .stop = stop_};
    const GetResult result = client_.get_object(request, [&](std::span<const std::byte> bytes) {
      check.update(bytes);
      sink(bytes);
    });
    if (result.bytes != original.size) {
      throw Error(ErrorKind::protocol, url_of(original) + ": it has another size than the listing gave");
    }
    const std::optional<bool> matches = check.matches();
    if (matches == false && has_md5_etag(result.info)) {
      throw Error(ErrorKind::corrupt, url_of(original) + ": its bytes do not match its ETag, so it was not copied");
    }
    return matches == true || result.route.path == Path::direct;
  } catch (const Error& error) {
    throw explained(error, original);
  }

 private:
  Error explained(const Error& error, const Original& original) const {
    // A server may break off one object alone. If it answers nothing else either, that ends the run.
    if (error.kind() == ErrorKind::network) {
      client_.list_objects({.bucket = top_.bucket, .prefix = top_.key, .max_keys = 1, .stop = stop_});
      return {ErrorKind::service, error.what(), error.code()};
    }
    if (error.http_status() != 412) return error;
    return {ErrorKind::service, url_of(original) + ": it changed meanwhile, and was not copied; sync again",
            error.code()};
  }

  // Asked of each object, since not every server's HEAD says whether there are any.
  Tags tags_of(const std::string& key) {
    if (!asks_for_tags_) return {};
    try {
      return client_.get_object_tagging({top_.bucket, key});
    } catch (const Error& error) {
      if (error.code() == "AccessDenied") {
        throw Error(error.kind(), std::string(error.what()) + "; let the key read tags, or give --no-tags",
                    error.code(), error.http_status());
      }
      if (error.code() != "NotImplemented") throw;
      asks_for_tags_ = false;
      return {};
    }
  }

  std::optional<uint64_t> part_bytes(const std::string& key, unsigned part) {
    client::Call call = client::Call::on_object("HEAD", top_.bucket, key);
    call.query.emplace_back("partNumber", std::to_string(part));
    call.retry.stop = stop_;
    const client::HttpReply reply = context_->service.ask(call);
    return reply.ok() ? std::optional(client::parse_number(reply.header("content-length"))) : std::nullopt;
  }

  const std::shared_ptr<client::Context> context_;
  const Client client_;
  const Location top_;
  const std::string server_;  // Empty for the destination's, which has many addresses.
  const std::stop_token stop_;
  std::atomic<bool> asks_for_tags_;
};

}  // namespace

std::unique_ptr<SyncSource> bucket_source(const Config& own, const SyncOptions& options, std::stop_token stop) {
  const Config config = options.source_endpoint.empty() ? own : config_of_another(own, options);
  const Location from = Location::parse(options.source).as_folder();
  const Location to = Location::parse(options.destination).as_folder();
  // The copies would be listed, or would replace originals that are still to come.
  if (from.bucket == to.bucket && (to.key.starts_with(from.key) || from.key.starts_with(to.key)) &&
      (options.source_endpoint.empty() || is_one_cluster(config, own))) {
    throw UsageError(from.url() + " and " + to.url() + " overlap; for another server, give its --source-endpoint-url");
  }
  return std::make_unique<BucketSource>(config, options, std::move(stop));
}

}  // namespace crowfly::cli
