#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "http/exchange.h"

namespace crowfly::http {

class Certificate;

struct Endpoint {
  std::string host;
  uint16_t port = 0;

  // Takes HOST:PORT, with an IPv6 address in brackets. Throws std::invalid_argument.
  static Endpoint parse(std::string_view text);
  std::string text() const;
};

struct ServerOptions {
  Endpoint listen;
  std::string tls_certificate_file;  // Empty for plain HTTP.
  std::string tls_key_file;
  size_t threads = 1;
  size_t max_connections = 1024;
  std::chrono::milliseconds idle_timeout{60'000};
  // For a request's head; and the most that a body may fall behind 1 KiB a second, in either direction.
  std::chrono::milliseconds stall_timeout{20'000};
  std::chrono::milliseconds drain_timeout{30'000};
};

class CannotListen : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// HTTP/1.1, with an event loop on each thread.
class Server {
 public:
  // Binds, but does not yet serve. Throws CannotListen, or another std::runtime_error.
  explicit Server(ServerOptions options);
  ~Server();

  std::string url() const;
  Certificate* certificate() const;  // Null for plain HTTP.
  void start(Handler& handler);
  // Stops accepting, and waits for the requests in progress. Those that outlast drain_timeout are cut.
  void drain();

 private:
  class Threads;
  std::unique_ptr<Threads> threads_;
};

}  // namespace crowfly::http
