#include "sdk/client/sidecar/pool_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "platform/error.h"
#include "platform/text.h"
#include "protocol/sigv4.h"
#include "sdk/client/http/openssl_call.h"

namespace crowfly::client {
namespace {

constexpr const char* kNoSharedKey = "it does not have this pool's key, or is not a sidecar";

SSL_CTX* pool_tls_context() {
  static SSL_CTX* const kContext = [] {
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    if (context == nullptr) throw platform::Error("cannot start TLS");
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_mode(context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
  }();
  return kContext;
}

void free_pool_tls(SSL* tls) {
  const OpenSslCall call;
  SSL_free(tls);
}

size_t moved_or_blocked(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) throw platform::Error("it closed the connection");
  if (errno != EAGAIN) platform::throw_system_error("the connection broke");
  return 0;
}

}  // namespace

std::string PoolStream::identity_of(const std::string& key) {
  return platform::to_hex(sigv4::hmac_sha256(key, "identity").substr(0, 16));
}

PoolStream::PoolStream(platform::Descriptor socket, Binding binding, std::string key)
    : socket_(std::move(socket)), binding_(std::move(binding)), key_(std::move(key)), tls_(nullptr, free_pool_tls) {
  const OpenSslCall call;
  start_tls();
  SSL_set_connect_state(tls_.get());
  // It trusts no authority, so a server cannot offer a certificate in place of the key.
  SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_psk_client_callback(tls_.get(), [](SSL* tls, const char*, char* identity, unsigned identity_room,
                                             unsigned char* secret, unsigned secret_room) {
    const auto& self = *static_cast<const PoolStream*>(SSL_get_app_data(tls));
    identity[identity_of(self.key_).copy(identity, identity_room - 1)] = '\0';
    return self.copy_secret({secret, secret_room});
  });
}

PoolStream::PoolStream(platform::Descriptor socket, Binding binding, FindKey find_key)
    : socket_(std::move(socket)),
      binding_(std::move(binding)),
      find_key_(std::move(find_key)),
      tls_(nullptr, free_pool_tls) {
  const OpenSslCall call;
  start_tls();
  SSL_set_accept_state(tls_.get());
  SSL_set_psk_server_callback(tls_.get(),
                              [](SSL* tls, const char* identity, unsigned char* secret, unsigned secret_room) {
                                auto& self = *static_cast<PoolStream*>(SSL_get_app_data(tls));
                                self.key_ = self.find_key_(identity).value_or("");
                                return self.key_.empty() ? 0U : self.copy_secret({secret, secret_room});
                              });
}

PoolStream::~PoolStream() = default;

void PoolStream::start_tls() {
  tls_.reset(SSL_new(pool_tls_context()));
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.get()) != 1) throw platform::Error("cannot start TLS");
  SSL_set_app_data(tls_.get(), this);
  // On a local socket it must not read past the handshake.
  SSL_set_read_ahead(tls_.get(), binding_.is_local ? 0 : 1);
}

unsigned PoolStream::copy_secret(std::span<unsigned char> room) const {
  const std::string secret = sigv4::hmac_sha256(key_, "chunks 1 " + binding_.name);
  return secret.copy(reinterpret_cast<char*>(room.data()), room.size());
}

bool PoolStream::succeeded(int result) {
  if (result == 1) return true;
  const int code = errno;
  const int error = SSL_get_error(tls_.get(), result);
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return false;
  if (error == SSL_ERROR_SYSCALL && code != 0) platform::throw_system_error("the connection failed", code);
  if (error != SSL_ERROR_SSL) throw platform::Error("it closed the connection");
  was_refused_ = !is_open_;
  throw platform::Error(is_open_ ? "its bytes were damaged on the way" : kNoSharedKey);
}

bool PoolStream::shake_hands() {
  if (is_open_) return true;
  const OpenSslCall call;
  if (!succeeded(SSL_do_handshake(tls_.get()))) return false;
  if (SSL_session_reused(tls_.get()) != 1) throw platform::Error(kNoSharedKey);
  if (binding_.is_local) tls_.reset();
  return is_open_ = true;
}

size_t PoolStream::read(std::span<std::byte> room) {
  if (!tls_) return moved_or_blocked(recv(socket_.get(), room.data(), room.size(), 0));
  size_t count = 0;
  return succeeded(SSL_read_ex(tls_.get(), room.data(), room.size(), &count)) ? count : 0;
}

size_t PoolStream::write(std::span<const std::byte> bytes) {
  if (!tls_) return moved_or_blocked(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  if (bytes.size() <= SSL3_RT_MAX_PLAIN_LENGTH) return write_records(bytes);
  // Else each record would be a packet of its own.
  const auto cork = [this](int on) { setsockopt(socket_.get(), IPPROTO_TCP, TCP_CORK, &on, sizeof on); };
  cork(1);
  const size_t written = write_records(bytes);
  cork(0);
  return written;
}

size_t PoolStream::write_records(std::span<const std::byte> bytes) {
  size_t written = 0;
  for (size_t count = 0; written < bytes.size(); written += count) {
    if (!succeeded(SSL_write_ex(tls_.get(), &bytes[written], bytes.size() - written, &count))) break;
  }
  return written;
}

}  // namespace crowfly::client
