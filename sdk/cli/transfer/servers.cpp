#include "sdk/cli/transfer/servers.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "platform/process.h"
#include "sdk/client/config.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/operations.h"

namespace crowfly::cli {
namespace {

// It never has the own server's keys, nor trusts what only that is trusted by. `end` is "source" or "destination".
Config config_of_another(const Config& own, const OtherServer& server, const std::string& end) {
  Config config{.endpoint = server.endpoint, .ca_bundle = server.ca_bundle, .path = Path::gateway};
  config.log = own.log;
  const std::string start = "CROWFLY_" + boost::to_upper_copy(end);
  const auto variable = [&start](const char* rest) { return platform::variable((start + rest).c_str()); };
  config.credentials = {variable("_ACCESS_KEY_ID"), variable("_SECRET_ACCESS_KEY"), variable("_SESSION_TOKEN")};
  if (!server.profile.empty()) {
    const Config profile = client::config_of_other_server(server.profile);
    config.credentials = profile.credentials;
    config.credentials_provider = profile.credentials_provider;
    config.region = profile.region;
  }
  if (!server.region.empty()) config.region = server.region;
  if (!config.credentials_provider &&
      (config.credentials.access_key.empty() || config.credentials.secret_key.empty())) {
    throw UsageError(
        fmt::format("the {0} needs keys of its own: give a --{0}-profile that has them, or set {1}_ACCESS_KEY_ID and "
                    "{1}_SECRET_ACCESS_KEY",
                    end, start));
  }
  return config;
}

std::vector<std::string> urls_of(const client::Context& server) {
  std::vector<std::string> urls;
  for (const client::Endpoint& one : client::Endpoint::parse_list(server.config.endpoint)) urls.push_back(one.url());
  return urls;
}

// Without a write: one bucket lists an object alike at both ends, if it has not changed in between.
bool list_differently(const Client& one, const Client& other, const Location& from, const std::stop_token& stop) try {
  const auto first = [&](const Client& client) {
    const ListResult page =
        client.list_objects({.bucket = from.bucket, .prefix = from.key, .max_keys = 1, .stop = stop});
    const ListedObject object = page.objects.empty() ? ListedObject() : page.objects[0];
    return std::tuple(object.key, object.etag, object.last_modified);
  };
  const auto before = first(one);
  return !std::get<0>(before).empty() && first(other) != before && first(one) == before;
} catch (const Error& error) {
  if (error.code() != "AccessDenied") throw;
  return false;
}

}  // namespace

Servers::Servers(const Config& own, const TransferOptions& options) {
  std::shared_ptr<client::Context> shared;
  const auto open = [&](const std::string& place, const OtherServer& server, const std::string& end) {
    if (!Location::is_url(place)) {
      if (!server.endpoint.empty()) throw UsageError(fmt::format("--{0}-endpoint-url goes with a {0} in S3", end));
      return std::shared_ptr<client::Context>();
    }
    if (!server.endpoint.empty()) return std::make_shared<client::Context>(config_of_another(own, server, end));
    Config config = own;
    if (options.command == TransferOptions::Command::sync) config.min_direct_write_bytes = 0;
    if (!shared) shared = std::make_shared<client::Context>(std::move(config));
    return shared;
  };
  source = open(options.source, options.source_server, "source");
  destination = open(options.destination, options.destination_server, "destination");
  is_source_own = source == shared;
}

std::string Servers::source_identity() const {
  if (source == destination) return "";
  try {
    // A cluster has many addresses.
    if (is_source_own) return Client(source).list_devices().cluster;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::no_direct_path) throw;
  }
  return std::ranges::min(urls_of(*source));
}

std::optional<bool> Servers::share(const Location& from, const Location& to, const std::stop_token& stop) const {
  const std::vector<std::string> sources = urls_of(*source);
  if (std::ranges::find_first_of(sources, urls_of(*destination)) != sources.end()) return true;
  if (list_differently(Client(source), Client(destination), from, stop)) return false;
  try {
    // Only the server that began an upload knows its id.
    const std::string key = to.as_folder().key == to.key ? to.key + "crowfly-probe" : to.key;
    const client::s3::OwnedUpload upload(destination->service,
                                         CreateUploadRequest{.bucket = to.bucket, .key = key, .stop = stop});
    client::Call call = client::Call::on_object("GET", to.bucket, key);
    call.query = {{"uploadId", upload.get().upload_id}};
    call.retry.stop = stop;
    const client::HttpReply reply = source->service.ask(call);
    if (reply.ok()) return true;
    // Another server may not even take the id for one.
    if (reply.status == 400 || client::refusal("", reply).code() == "NoSuchUpload") return false;
  } catch (const Error& error) {
    if (error.code() != "AccessDenied" && error.code() != "NotImplemented") throw;
  }
  return std::nullopt;
}

CopyRequest server_copy(const TransferOptions& options, const Location& from, const Location& to,
                        const std::stop_token& stop) {
  CopyRequest request{from.bucket, from.key, to.bucket, to.key, options.given_attributes()};
  request.encryption = options.encryption;
  request.source_customer_key = options.source_customer_key;
  request.stop = stop;
  request.source_version_id = options.version_id;
  return request;
}

CopyResult copy_or_explain(const Client& client, const CopyRequest& request) try {
  return client.copy_object(request);
} catch (const Error& error) {
  if (error.http_status() != 400 || !request.source_customer_key.empty()) throw;
  try {
    client.head_object({request.source_bucket, request.source_key, {}, request.source_version_id, request.stop});
  } catch (const Error& of_source) {
    if (of_source.http_status() == 400) {
      throw with_remedy(error, "if the source is encrypted with your own key, give --sse-c-source-key-file");
    }
  }
  throw;
}

}  // namespace crowfly::cli
