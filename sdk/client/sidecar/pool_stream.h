#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "platform/descriptor.h"

struct ssl_st;

namespace crowfly::client {

// A non-blocking connection whose ends prove to each other that they know a pool's key, by TLS 1.3 with a pre-shared
// key. Each call throws platform::Error once it has failed or been closed. Its thread must take no SIGPIPE.
class PoolStream {
 public:
  // Both ends must agree on it, so that a handshake cannot be relayed to another kind of socket.
  struct Binding {
    std::string name;
    bool is_local = false;  // After the handshake, its bytes go in the clear.
  };
  using FindKey = std::function<std::optional<std::string>(const std::string& identity)>;

  static std::string identity_of(const std::string& key);

  // The end that connects, and the one that accepts.
  PoolStream(platform::Descriptor socket, Binding binding, std::string key);
  PoolStream(platform::Descriptor socket, Binding binding, FindKey find_key);
  PoolStream(const PoolStream&) = delete;
  PoolStream& operator=(const PoolStream&) = delete;
  ~PoolStream();

  int descriptor() const { return socket_.get(); }
  bool is_open() const { return is_open_; }
  bool was_refused() const { return was_refused_; }  // The other end spoke, but not with a good key.
  const std::string& key() const { return key_; }    // Once it is open.

  // Goes on with the handshake, and is true once that is over. The others require that, and give 0 rather than block.
  bool shake_hands();
  size_t read(std::span<std::byte> room);
  // After a short write, the next must start with the bytes that were left.
  size_t write(std::span<const std::byte> bytes);

 private:
  void start_tls();
  unsigned copy_secret(std::span<unsigned char> room) const;
  bool succeeded(int result);
  size_t write_records(std::span<const std::byte> bytes);

  platform::Descriptor socket_;
  const Binding binding_;
  const FindKey find_key_;
  std::string key_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  bool is_open_ = false;
  bool was_refused_ = false;
};

inline const PoolStream::Binding kPeerBinding{"peer"};

}  // namespace crowfly::client
