#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

namespace boost::asio::ssl {
class context;
}

namespace crowfly::http {

// A certificate chain and its key, which follow their files. Any thread may call it.
class Certificate {
 public:
  Certificate(std::string chain_file, std::string key_file);  // Throws std::runtime_error.

  // Reads the files again if either has changed. While they are no use, it keeps what it had, and logs that once.
  std::shared_ptr<boost::asio::ssl::context> current();
  std::chrono::sys_seconds expiry();

 private:
  using Stamps = std::array<std::array<int64_t, 4>, 2>;

  Stamps stamps() const;
  std::shared_ptr<boost::asio::ssl::context> load() const;

  const std::string chain_file_;
  const std::string key_file_;
  std::mutex mutex_;
  Stamps seen_;
  std::shared_ptr<boost::asio::ssl::context> context_;
};

}  // namespace crowfly::http
