#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "crowfly/requests.h"
#include "sdk/client/http/endpoint.h"

namespace crowfly::client {

using Headers = std::map<std::string, std::string>;  // Names in lower case.

struct HttpReply {
  int status = 0;
  Headers headers;
  std::string body;
  // More for the error's message: what each of several endpoints did, or what looks wrong with the keys.
  std::string account;

  bool ok() const { return status / 100 == 2; }
  // Empty if absent.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(std::string(name));
    return found == headers.end() ? std::string_view() : found->second;
  }
};

enum class BodyUse { keep, stream, skip };

// Where the body of a successful reply goes. Any other's is kept.
struct BodyHandler {
  std::function<BodyUse(const HttpReply& head)> choose;  // If empty: keep.
  Sink sink;
};

struct HttpRequest {
  std::string_view method;
  std::string target;
  Headers headers;  // All but Content-Length, and fit to send as they are.
  std::span<const std::byte> body;
  const BodyHandler* handler = nullptr;
  std::chrono::milliseconds stall_timeout{};
  std::stop_token stop;
  size_t endpoint = 0;  // Its place in the list.
};

// The exchange broke off. It never leaves the SDK, whose callers get an Error.
class HttpFailure : public std::runtime_error {
 public:
  enum class Stage {
    untrusted,  // TLS refused the server, and would again.
    refused,    // No connection could be made.
    unsent,
    sent,  // The server may have acted.
  };

  HttpFailure(Stage stage, const std::string& cause) : std::runtime_error(cause), stage_(stage) {}
  Stage stage() const { return stage_; }

 private:
  Stage stage_;
};

// One attempt at a request. Any number of threads may call it at once.
class Http {
 public:
  virtual ~Http() = default;
  // Throws HttpFailure, for a stop too, or what the handler throws.
  virtual HttpReply send(const HttpRequest& request) = 0;
};

// HTTP/1.1 on a pool of kept-alive connections for each endpoint. Throws Error if the CA bundle cannot be used.
std::unique_ptr<Http> make_http(const std::vector<Endpoint>& endpoints, const Config& config);

}  // namespace crowfly::client
