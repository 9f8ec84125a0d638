#include "target/target.h"

#include <fmt/core.h>
#include <poll.h>

#include <list>
#include <thread>

#include "platform/socket.h"
#include "platform/thread.h"
#include "sdk/fabric/queue.h"
#include "target/capabilities.h"
#include "target/connection.h"

namespace crowfly::target {
namespace {

using platform::Clock;

platform::Descriptor listen_as_told(const Options& options) try {
  return platform::listen_tcp(
      platform::resolve(options.host, options.port, Clock::now() + std::chrono::seconds(10))[0]);
} catch (const fabric::Error& error) {
  throw std::runtime_error(fmt::format("the NVMe/TCP target cannot use port {} of {} ({}); choose another address",
                                       options.port, options.host, error.what()));
}

}  // namespace

// One thread accepts connections and enforces deadlines. Each connection has a thread of its own, so that a slow disk
// or host holds up no other.
class Target::Server {
 public:
  explicit Server(Options options)
      : options_(std::move(options)),
        controllers_(options_),
        pacer_(options_.rate_bytes_per_second),
        listener_(listen_as_told(options_)),
        thread_(platform::start_thread("crowfly-accept", [this] { supervise(); })) {}

  ~Server() {
    stop_.raise();
    thread_.join();
    for (Served& served : served_) served.connection.cut();
    for (Served& served : served_) served.thread.join();
  }

  uint16_t port() const { return platform::local_port(listener_.get()); }

 private:
  struct Served {
    Served(platform::Descriptor socket, Server& server)
        : connection(std::move(socket), server.controllers_, server.pacer_),
          connect_deadline(Clock::now() + server.options_.handshake_timeout),
          thread(platform::start_thread("crowfly-target", [this, &server] {
            const std::string reason = connection.serve();
            if (!reason.empty()) server.options_.report("dropped a connection: " + reason);
            has_ended = true;
          })) {}

    Connection connection;
    Clock::time_point connect_deadline;
    std::atomic<bool> has_ended = false;
    std::thread thread;
  };

  void supervise() {
    std::array<pollfd, 2> sources{{{stop_.descriptor(), POLLIN}, {listener_.get(), POLLIN}}};
    for (auto previous = Clock::now(); sources[0].revents == 0;) {
      poll(sources.data(), sources.size(), served_.empty() ? -1 : kExpiryGranularity.count());
      const auto now = Clock::now();
      // After this process was stopped, the connections get a round to read the keep-alives that came meanwhile.
      const bool was_stopped = now - std::exchange(previous, now) > 3 * kExpiryGranularity;
      if (!was_stopped) expire(now);
      reap();
      if (sources[1].revents != 0) accept_one();
    }
  }

  void expire(Clock::time_point now) {
    controllers_.expire(now);
    for (Served& served : served_) {
      if (now > served.connect_deadline && served.connection.awaits_connect()) served.connection.cut();
    }
  }

  void reap() {
    served_.remove_if([](Served& served) {
      if (!served.has_ended) return false;
      served.thread.join();
      return true;
    });
  }

  void accept_one() {
    try {
      const int number = accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC);
      if (number < 0 && (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR)) return;
      platform::Descriptor socket(number, "cannot accept");
      if (served_.size() >= options_.max_connections) {
        return report_refusal(fmt::format("the limit of {} is reached", options_.max_connections));
      }
      platform::send_without_delay(socket.get());
      served_.emplace_back(std::move(socket), *this);
      is_refusing_ = false;
    } catch (const std::exception& error) {
      report_refusal(error.what());
      std::this_thread::sleep_for(kExpiryGranularity);  // Out of descriptors or threads; trying at once would spin.
    }
  }

  void report_refusal(const std::string& cause) {
    if (!std::exchange(is_refusing_, true)) options_.report("refusing connections: " + cause);
  }

  const Options options_;
  Controllers controllers_;
  Pacer pacer_;
  platform::Descriptor listener_;
  platform::Flag stop_;
  std::list<Served> served_;
  bool is_refusing_ = false;
  std::thread thread_;
};

Target::Target(Options options) : server_(std::make_unique<Server>(std::move(options))) {}

Target::~Target() = default;

uint16_t Target::port() const { return server_->port(); }

}  // namespace crowfly::target
