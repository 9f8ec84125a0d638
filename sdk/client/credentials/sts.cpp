#include "sdk/client/credentials/sts.h"

#include <fmt/core.h>

#include <algorithm>
#include <pugixml.hpp>

#include "platform/text.h"
#include "sdk/client/credentials/files.h"
#include "sdk/client/credentials/server.h"

namespace crowfly::client::credentials {
namespace {

std::optional<Url> sts_url_of(const Role& role) {
  if (role.sts_url.empty()) return std::nullopt;
  return Url::parse(role.sts_url, "the endpoint for STS");
}

Config config_for_sts(const Config& client, const std::optional<Url>& url) {
  Config config;
  config.endpoint = client.endpoint;
  config.region = client.region;
  config.ca_bundle = client.ca_bundle;
  config.verify_tls = client.verify_tls;
  config.connect_timeout = client.connect_timeout;
  config.stall_timeout = client.stall_timeout;
  config.max_attempts = client.max_attempts;
  // If it is one of the client's gateways, the others can stand in for it.
  if (url &&
      (client.endpoint.empty() || std::ranges::count(Endpoint::parse_list(client.endpoint), url->endpoint) == 0)) {
    config.endpoint = url->endpoint.url();
    config.verify_tls = true;
  }
  return config;
}

Fetched read_sts_reply(const std::string& body, const std::string& action) {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  const pugi::xml_node keys =
      document.first_element_by_path(fmt::format("{0}Response/{0}Result/Credentials", action).c_str());
  const auto field = [&](const char* name) {
    std::string value = keys.child_value(name);
    if (value.empty()) {
      throw Error(ErrorKind::protocol,
                  fmt::format("the reply to {} has no {}; does the endpoint serve STS?", action, name));
    }
    return value;
  };
  Fetched fetched;
  fetched.keys.access_key = field("AccessKeyId");
  fetched.keys.secret_key = field("SecretAccessKey");
  fetched.keys.session_token = field("SessionToken");
  fetched.expiry = parse_expiry(field("Expiration"), "Expiration");
  return fetched;
}

// The request is anonymous if there are no keys to sign it with.
Fetched ask_sts(const Caller& caller, const std::optional<Url>& url, const Role& role, const std::string& action,
                sigv4::Fields fields, const std::optional<Credentials>& keys) {
  fields.emplace_back("Action", action);
  fields.emplace_back("Version", "2011-06-15");
  fields.emplace_back("RoleArn", role.arn);
  fields.emplace_back("RoleSessionName", role.session_name.empty()
                                             ? fmt::format("crowfly-{}", platform::now().time_since_epoch().count())
                                             : role.session_name);
  if (!role.external_id.empty()) fields.emplace_back("ExternalId", role.external_id);
  if (role.duration_seconds) fields.emplace_back("DurationSeconds", std::to_string(*role.duration_seconds));
  const std::string form = sigv4::canonical_query(fields);

  Config config = config_for_sts(caller.config, url);
  if (keys) config.credentials = *keys;
  Call call{.method = "POST", .path = url ? url->target : "/", .body = platform::bytes_of(form), .is_anonymous = !keys};
  call.headers["content-type"] = "application/x-www-form-urlencoded; charset=utf-8";
  return read_sts_reply(ask_server(caller, config, std::move(call)), action);
}

std::shared_ptr<Source> role_source(const Role& role, Source::Fetch fetch) {
  // The keys that one server gives must not go to another, for which a second client was made from the same Config.
  return std::make_shared<Source>("the role " + role.arn, Source::Sharing::clients_of_one_endpoint, std::move(fetch));
}

}  // namespace

std::shared_ptr<Source> assumed_role(const Role& role, std::function<Credentials(const Caller&)> parent) {
  const std::optional<Url> url = sts_url_of(role);
  return role_source(role, [role, url, parent = std::move(parent)](const Caller& caller) {
    return ask_sts(caller, url, role, "AssumeRole", sigv4::Fields(), parent(caller));
  });
}

std::shared_ptr<Source> web_identity(const Role& role, const std::string& token_path) {
  const std::optional<Url> url = sts_url_of(role);
  // Whoever holds the token can assume the role, and a cluster such as EKS sets it for AWS's STS without being asked.
  if (!url) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the role {} needs the web identity token in {}, which is sent only to an STS server that "
                            "you name: set AWS_ENDPOINT_URL_STS, or give keys in AWS_ACCESS_KEY_ID and "
                            "AWS_SECRET_ACCESS_KEY",
                            role.arn, token_path));
  }
  return role_source(role, [role, url, token_path](const Caller& caller) {
    sigv4::Fields fields;
    fields.emplace_back("WebIdentityToken", read_file(token_path));
    return ask_sts(caller, url, role, "AssumeRoleWithWebIdentity", std::move(fields), std::nullopt);
  });
}

}  // namespace crowfly::client::credentials
