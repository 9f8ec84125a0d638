#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "http/error.h"
#include "platform/async/task.h"

namespace crowfly::http {

struct Request {
  std::string method;
  std::string target;  // As sent.
  Fields headers;      // Names in lower case.
  std::optional<uint64_t> content_length;
  bool chunked = false;
  bool expects_continue = false;
  bool over_tls = false;
  std::string_view tls_version;  // "1.2" or "1.3", if it is over TLS.
  std::string peer;              // Its IP address.
};

struct Response {
  int status = 200;
  Fields headers;
  std::string body;
};

// The client went away, or took too long to read. Nothing more can be said to it.
class Disconnected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One request and its response.
class Exchange {
 public:
  static constexpr uint64_t kUnknownLength = UINT64_MAX;

  virtual ~Exchange() = default;

  virtual const Request& request() const = 0;

  // Some of the body, or 0 at its end. The first call sends 100 Continue, if that is expected. Throws Error.
  virtual Task<size_t> read(std::span<std::byte> buffer) = 0;
  // Makes a read() that is waiting throw, and any later one that would. The connection closes after the response.
  virtual void stop_reading() {}

  // Sets the response, replacing any that has not started to go out. With `length` the body is what write() is given;
  // if that falls short, the connection is cut. A body of kUnknownLength ends with an empty write(). A HEAD's body is
  // never sent.
  virtual void respond(Response response, std::optional<uint64_t> length = std::nullopt) = 0;
  virtual Task<> write(std::span<const std::byte> bytes) = 0;  // Throws Disconnected.
  virtual bool has_started_response() const = 0;

  // Says whose request it is, once that is proven. A connection that came to a full server now gets the slot of one
  // that deserves it less, or this throws Error. Without a slot it is closed after its response.
  virtual void claim_slot(uint64_t /*tenant*/) {}

  // A stop is requested when the server cuts the connection, to make room or to shut down.
  virtual std::stop_token stop_token() const { return {}; }
};

// Called on the network threads, so it must not block.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual Task<> serve(Exchange& exchange) = 0;
  // For what never became a request.
  virtual Response refusal(const Error& error) = 0;
};

}  // namespace crowfly::http
