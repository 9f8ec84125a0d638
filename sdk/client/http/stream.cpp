#include "sdk/client/http/stream.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <system_error>

#include "crowfly/error.h"
#include "platform/socket.h"
#include "sdk/client/http/http.h"
#include "sdk/client/http/openssl_call.h"
#include "sdk/fabric/queue.h"

namespace crowfly::client {
namespace {

using Stage = HttpFailure::Stage;

constexpr std::chrono::milliseconds kSocketStopCheck{100};

// Makes a call that does not block, with the thread's errors cleared.
template <class Call>
int attempt(const Call& call) {
  const OpenSslCall calling;
  ERR_clear_error();
  return call();
}

template <auto release, class Object>
void release_openssl(Object* object) {
  const OpenSslCall releasing;
  release(object);
}

std::string tls_cause() {
  const OpenSslCall call;
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason == nullptr ? "TLS failed" : reason;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

[[noreturn]] void throw_errno() { throw HttpFailure(Stage::sent, std::generic_category().message(errno)); }

// OpenSSL's own socket BIO writes with write(2), whose SIGPIPE would end the caller's program.
const BIO_METHOD* quiet_writer() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket without SIGPIPE");
    BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int count) {
      const int socket = static_cast<const platform::Descriptor*>(BIO_get_data(bio))->get();
      const auto sent = static_cast<int>(send(socket, bytes, count, MSG_NOSIGNAL));
      BIO_clear_retry_flags(bio);
      if (sent < 0 && would_block()) BIO_set_retry_write(bio);
      return sent;
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
    return method;
  }();
  return kMethod;
}

platform::Descriptor connect(const Endpoint& endpoint, const Patience& patience) try {
  const auto& [timeout, stop] = patience;
  const auto addresses = platform::resolve(endpoint.host, endpoint.port, platform::Clock::now() + timeout, stop);
  for (size_t i = 0; i + 1 < addresses.size(); ++i) {
    try {
      return platform::connect_tcp(addresses[i], platform::Clock::now() + timeout, stop);
    } catch (const fabric::Error&) {
      continue;
    }
  }
  return platform::connect_tcp(addresses.back(), platform::Clock::now() + timeout, stop);
} catch (const fabric::Error& error) {
  throw HttpFailure(Stage::refused, error.what());
}

}  // namespace

Trust::Trust(const std::string& ca_bundle, bool verifies) : context_(nullptr, release_openssl<SSL_CTX_free>) {
  const OpenSslCall call;
  context_.reset(SSL_CTX_new(TLS_client_method()));
  if (!context_) throw Error(ErrorKind::network, "cannot start TLS: " + tls_cause());
  SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  if (!verifies) return;
  SSL_CTX_set_verify(get(), SSL_VERIFY_PEER, nullptr);
  const int loaded =
      ca_bundle.empty() ? SSL_CTX_set_default_verify_paths(get()) : SSL_CTX_load_verify_file(get(), ca_bundle.c_str());
  if (loaded != 1) {
    throw Error(ErrorKind::invalid_argument, fmt::format("cannot use the CA bundle {}: {}", ca_bundle, tls_cause()));
  }
}

Stream::Stream(const Endpoint& endpoint, const Trust* trust, const Patience& patience)
    : socket_(connect(endpoint, patience)), tls_(nullptr, release_openssl<SSL_free>) {
  if (trust == nullptr) return;
  set_up_tls(endpoint, *trust);
  shake_hands(patience);
}

void Stream::set_up_tls(const Endpoint& endpoint, const Trust& trust) {
  const OpenSslCall call;
  tls_.reset(SSL_new(trust.get()));
  BIO* writer = tls_ ? BIO_new(quiet_writer()) : nullptr;
  if (writer == nullptr) throw HttpFailure(Stage::unsent, tls_cause());
  BIO_set_data(writer, &socket_);
  BIO_set_init(writer, 1);
  SSL_set_bio(tls_.get(), BIO_new_socket(socket_.get(), BIO_NOCLOSE), writer);

  const char* host = endpoint.host.c_str();
  SSL_set_hostflags(tls_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host) == 1;
  if (!is_address && (SSL_set1_host(tls_.get(), host) != 1 || SSL_set_tlsext_host_name(tls_.get(), host) != 1)) {
    throw HttpFailure(Stage::untrusted, "TLS cannot check this host name");
  }
}

void Stream::shake_hands(const Patience& patience) {
  try {
    for (int result = 0; (result = attempt([this] { return SSL_connect(tls_.get()); })) != 1;) {
      const short awaited = awaited_by_tls(result);
      if (awaited == 0) throw HttpFailure(Stage::unsent, "the server closed the connection");
      wait(awaited, patience);
    }
  } catch (const HttpFailure& failure) {
    if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
      throw HttpFailure(Stage::untrusted,
                        fmt::format("its certificate is not trusted: {}; it must name this host, and AWS_CA_BUNDLE "
                                    "must hold a private authority",
                                    X509_verify_cert_error_string(verdict)));
    }
    throw HttpFailure(Stage::unsent, fmt::format("no TLS handshake: {}; does the server speak https?", failure.what()));
  }
}

void Stream::wait(short events, const Patience& patience) const {
  // Counted in ticks, so that time for which this process was stopped is not held against the server.
  for (auto left = patience.timeout; left.count() > 0; left -= kSocketStopCheck) {
    if (patience.stop.stop_requested()) throw HttpFailure(Stage::sent, "cancelled");
    if (platform::wait_for(socket_.get(), events, platform::Clock::now() + std::min(left, kSocketStopCheck))) return;
  }
  throw HttpFailure(Stage::sent, fmt::format("timed out after {} ms of silence", patience.timeout.count()));
}

short Stream::awaited_by_tls(int result) const {
  switch (SSL_get_error(tls_.get(), result)) {
    case SSL_ERROR_WANT_READ:
      return POLLIN;
    case SSL_ERROR_WANT_WRITE:
      return POLLOUT;
    case SSL_ERROR_ZERO_RETURN:
      return 0;
    case SSL_ERROR_SYSCALL:
      throw_errno();
    default:
      throw HttpFailure(Stage::sent, tls_cause());
  }
}

Stream::Step Stream::try_write(std::span<const std::byte> bytes) {
  if (tls_) {
    size_t sent = 0;
    const int result = attempt([&] { return SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &sent); });
    if (result == 1) return {sent};
    if (const short awaited = awaited_by_tls(result)) return {0, awaited};
    throw HttpFailure(Stage::sent, "the server closed the connection");
  }
  const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return {static_cast<size_t>(sent)};
  if (!would_block()) throw_errno();
  return {0, POLLOUT};
}

Stream::Step Stream::try_read(std::span<std::byte> room) {
  if (tls_) {
    size_t count = 0;
    const int result = attempt([&] { return SSL_read_ex(tls_.get(), room.data(), room.size(), &count); });
    return result == 1 ? Step{count} : Step{0, awaited_by_tls(result)};
  }
  const ssize_t count = recv(socket_.get(), room.data(), room.size(), 0);
  if (count >= 0) return {static_cast<size_t>(count)};
  if (!would_block()) throw_errno();
  return {0, POLLIN};
}

void Stream::write(std::span<const std::byte> bytes, const Patience& patience) {
  while (!bytes.empty()) {
    const Step step = try_write(bytes);
    if (step.awaited != 0) wait(step.awaited, patience);
    bytes = bytes.subspan(step.bytes);
  }
}

size_t Stream::read_some(std::span<std::byte> room, const Patience& patience) {
  while (true) {
    const Step step = try_read(room);
    if (step.awaited == 0) return step.bytes;
    wait(step.awaited, patience);
  }
}

bool Stream::is_quiet() const {
  pollfd entry{socket_.get(), POLLIN, 0};
  return poll(&entry, 1, 0) == 0;
}

}  // namespace crowfly::client
