#include "http/certificate.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <boost/asio/ssl/context.hpp>
#include <utility>

namespace crowfly::http {
namespace {

namespace ssl = boost::asio::ssl;

std::array<int64_t, 4> stamp_of(const std::string& file) {
  struct stat status{};
  stat(file.c_str(), &status);
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

}  // namespace

Certificate::Certificate(std::string chain_file, std::string key_file)
    : chain_file_(std::move(chain_file)), key_file_(std::move(key_file)), seen_(stamps()) {
  context_ = load();
}

Certificate::Stamps Certificate::stamps() const { return {stamp_of(chain_file_), stamp_of(key_file_)}; }

std::shared_ptr<ssl::context> Certificate::load() const try {
  auto tls = std::make_shared<ssl::context>(ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls->native_handle(), TLS1_2_VERSION);
  // OpenSSL would ask the terminal for a passphrase, on the thread that accepts connections.
  if (context_ != nullptr)
    tls->set_password_callback([](size_t, ssl::context::password_purpose) { return std::string(); });
  tls->use_certificate_chain_file(chain_file_);
  tls->use_private_key_file(key_file_, ssl::context::pem);
  if (SSL_CTX_check_private_key(tls->native_handle()) != 1) throw std::runtime_error("the key is another's");
  return tls;
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("cannot use {} and {} for TLS ({}). Give a PEM certificate chain and its key",
                                       chain_file_, key_file_, error.what()));
}

std::shared_ptr<ssl::context> Certificate::current() {
  const std::lock_guard lock(mutex_);
  const Stamps now = stamps();
  if (std::exchange(seen_, now) == now) return context_;
  try {
    context_ = load();
    spdlog::info("reloaded the certificate {}", chain_file_);
  } catch (const std::runtime_error& error) {
    ERR_clear_error();
    spdlog::error("keeping the old certificate: {}", error.what());
  }
  return context_;
}

std::chrono::sys_seconds Certificate::expiry() {
  std::tm parts{};
  ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(current()->native_handle())), &parts);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&parts)));
}

}  // namespace crowfly::http
