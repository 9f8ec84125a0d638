#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "platform/descriptor.h"
#include "sdk/client/http/endpoint.h"

struct ssl_st;
struct ssl_ctx_st;

namespace crowfly::client {

// The authorities that a server's certificate must lead to.
class Trust {
 public:
  Trust(const std::string& ca_bundle, bool verifies);  // Empty for the system's. Throws Error.
  ssl_ctx_st* get() const { return context_.get(); }

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

struct Patience {
  std::chrono::milliseconds timeout;  // For each wait.
  std::stop_token stop;
};

// A TCP connection, with TLS if there is a Trust. Its calls block unless they say otherwise, and throw HttpFailure.
class Stream {
 public:
  Stream(const Endpoint& endpoint, const Trust* trust, const Patience& patience);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void write(std::span<const std::byte> bytes, const Patience& patience);
  size_t read_some(std::span<std::byte> room, const Patience& patience);  // 0 at the end.

  // What came of a call that does not block.
  struct Step {
    size_t bytes = 0;
    short awaited = 0;  // The poll(2) event to wait for, before the same call is made again.
  };
  Step try_write(std::span<const std::byte> bytes);
  Step try_read(std::span<std::byte> room);  // All zero at the end.
  int descriptor() const { return socket_.get(); }

  // Whether the peer has said nothing, not even goodbye, since the last read.
  bool is_quiet() const;

 private:
  void set_up_tls(const Endpoint& endpoint, const Trust& trust);
  void shake_hands(const Patience& patience);
  void wait(short events, const Patience& patience) const;
  // What a TLS call that returned `result` waits for. 0 if the peer has closed.
  short awaited_by_tls(int result) const;

  platform::Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace crowfly::client
