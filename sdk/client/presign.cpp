#include <algorithm>
#include <array>

#include "crowfly/client.h"
#include "platform/dates.h"
#include "sdk/client/context.h"
#include "sdk/client/http/openssl_call.h"

namespace crowfly {

std::string Client::presign(const PresignRequest& request) const {
  constexpr std::array<std::string_view, 4> kMethods{"GET", "HEAD", "PUT", "DELETE"};
  if (std::ranges::count(kMethods, request.method) == 0) {
    throw Error(ErrorKind::invalid_argument, "a presigned URL is for GET, HEAD, PUT or DELETE, not " + request.method);
  }
  if (request.expires_in < std::chrono::seconds(1) || request.expires_in > std::chrono::days(7)) {
    throw Error(ErrorKind::invalid_argument, "a presigned URL lasts from 1 second to 7 days");
  }
  if (request.method == "PUT" && !request.version_id.empty()) {
    throw Error(ErrorKind::invalid_argument, "a PUT makes a new version, so its URL cannot name one");
  }
  client::Call call = client::Call::on_object(request.method, request.bucket, request.key, request.version_id);
  const Config& config = context_->config;
  const Credentials keys = config.credentials_provider ? config.credentials_provider() : config.credentials;
  const client::Endpoint& endpoint = context_->service.endpoint();
  const std::string time = platform::basic_date(platform::now());
  const sigv4::Scope scope{time.substr(0, 8), config.region};

  call.query.emplace_back("X-Amz-Algorithm", sigv4::kAlgorithm);
  call.query.emplace_back("X-Amz-Credential", keys.access_key + '/' + scope.text());
  call.query.emplace_back("X-Amz-Date", time);
  call.query.emplace_back("X-Amz-Expires", std::to_string(request.expires_in.count()));
  call.query.emplace_back("X-Amz-SignedHeaders", "host");
  if (!keys.session_token.empty()) call.query.emplace_back("X-Amz-Security-Token", keys.session_token);

  // Browsers and curl leave the scheme's own port out of Host.
  std::string host = endpoint.authority;
  if (host.ends_with(endpoint.tls ? ":443" : ":80")) host.erase(host.rfind(':'));
  const std::string query = sigv4::canonical_query(call.query);
  const sigv4::Fields headers{{"host", host}};
  const client::OpenSslCall signing;
  const std::string canonical =
      sigv4::canonical_request({call.method, call.path, query, headers, sigv4::kUnsignedPayload});
  return (endpoint.tls ? "https://" : "http://") + host + call.path + '?' + query +
         "&X-Amz-Signature=" + sigv4::Signer(keys.secret_key, scope).sign_request(time, canonical);
}

}  // namespace crowfly
