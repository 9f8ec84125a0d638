#include "sdk/client/credentials/container.h"

#include <arpa/inet.h>

#include "platform/process.h"
#include "platform/text.h"
#include "sdk/client/credentials/files.h"
#include "sdk/client/credentials/key_document.h"
#include "sdk/client/credentials/server.h"

namespace crowfly::client::credentials {
namespace {

constexpr const char* kUriVariable = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

// botocore's rule for where the token and the keys may travel in the clear: this machine, or the agent of ECS or EKS.
bool is_local_agent(const std::string& host) {
  if (in_addr address{}; inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127) {
    return true;
  }
  if (in6_addr address{}; inet_pton(AF_INET6, host.c_str(), &address) == 1 && IN6_IS_ADDR_LOOPBACK(&address)) {
    return true;
  }
  return host == "localhost" || host == "169.254.170.2" || host == "169.254.170.23" || host == "fd00:ec2::23";
}

Fetched ask_agent(const Caller& caller, const Url& url, const std::string& token) {
  Call call{.method = "GET", .path = url.target, .is_anonymous = true};
  call.headers["accept"] = "application/json";
  if (token.find_first_of("\r\n") != token.npos) {
    throw Error(ErrorKind::invalid_argument, "the authorization token has a line break; remove it");
  }
  if (!token.empty()) call.headers["authorization"] = token;
  // What the client trusts for S3 says nothing about this server.
  Config config;
  config.endpoint = url.endpoint.url();
  config.connect_timeout = config.stall_timeout = std::chrono::seconds(2);
  config.max_attempts = 3;
  return read_container_reply(ask_server(caller, config, std::move(call)));
}

}  // namespace

std::shared_ptr<Source> container_source() {
  if (variable_if_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")) {
    throw Error(ErrorKind::invalid_argument,
                "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is set, but Crowfly asks no address that you have not given: "
                "unset it, and put the whole URL in AWS_CONTAINER_CREDENTIALS_FULL_URI");
  }
  const auto uri = variable_if_set(kUriVariable);
  if (!uri) return nullptr;
  const Url url = Url::parse(*uri, kUriVariable);
  if (!url.endpoint.tls && !is_local_agent(platform::lower_case(url.endpoint.host))) {
    throw Error(ErrorKind::invalid_argument, std::string(kUriVariable) + " names " + url.endpoint.host +
                                                 ": use https, a loopback address, or the agent of ECS or EKS");
  }
  const auto token_path = variable_if_set("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token = platform::variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
  return std::make_shared<Source>(kUriVariable, Source::Sharing::all_clients, [=](const Caller& caller) {
    return ask_agent(caller, url, token_path ? read_file(*token_path) : token);
  });
}

}  // namespace crowfly::client::credentials
