#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <memory>
#include <span>

#include "http/server.h"

namespace boost::asio::ssl {
class context;
}

namespace crowfly::http {

// One client's connection, on one thread.
class Connection {
 public:
  using Clock = std::chrono::steady_clock;

  // `tls` may be null.
  static std::unique_ptr<Connection> make(boost::asio::ip::tcp::socket socket, boost::asio::ssl::context* tls,
                                          const ServerOptions& options, Handler& handler);
  virtual ~Connection() = default;

  // What says who gives way when the server is full.
  struct Conduct {
    std::string_view address;
    std::optional<uint64_t> tenant;  // Nothing until a request of its has been let in.
    bool is_idle = false;
    Clock::duration arrears{};  // For how long it has kept the server waiting, beyond what its bytes make up for.
  };

  // Until the connection ends. `admit` is null if it has a slot already.
  virtual Task<> serve(std::function<bool()> admit) = 0;
  virtual Conduct conduct(Clock::time_point now) const = 0;

  // One timer a thread calls this for all its connections, which costs less than arming one for each read and write.
  virtual void check_deadline(Clock::time_point now) = 0;

  virtual void finish_request_and_close() = 0;
  virtual void cut() = 0;
};

// Which of a full server's connections gives its slot to a newcomer whose request has been let in, if any does.
std::optional<size_t> connection_to_evict(std::span<const Connection::Conduct> admitted,
                                          const Connection::Conduct& newcomer);

}  // namespace crowfly::http
