#include "http/server.h"

#include <netinet/tcp.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <thread>

#include "http/certificate.h"
#include "http/connection.h"
#include "http/network_context.h"
#include "platform/async/future.h"

namespace crowfly::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Clock = Connection::Clock;

constexpr std::chrono::milliseconds kTick{200};
constexpr size_t kMaxPending = 256;
// Without it the kernel takes megabytes at once, and a slow reader looks stalled while it works through them.
constexpr int kUnsentBytes = 256 << 10;

// A connection that comes to a full server is pending, until it gets a slot or is refused.
struct Occupancy {
  size_t slots = 0;
  std::atomic<size_t> admitted = 0;
  std::atomic<size_t> pending = 0;
};

// An event loop and the connections on it.
class NetworkThread : public Executor, public std::enable_shared_from_this<NetworkThread> {
 public:
  asio::io_context& context() { return context_; }
  void post(std::function<void()> work) override { asio::post(context_, std::move(work)); }

  void start() {
    tick();
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "network");
      Executor::current() = shared_from_this();
      context_.run();
    });
  }

  Detached serve(std::unique_ptr<Connection> connection, bool is_admitted, Occupancy& occupancy) {
    if (!is_admitted && occupancy.pending > kMaxPending) cut_oldest_pending();
    const auto entry = connections_.insert(connections_.end(), Entry{connection.get(), is_admitted});
    std::function<bool()> admit;
    if (!is_admitted) admit = [this, entry, &occupancy] { return admit_entry(*entry, occupancy); };
    try {
      co_await connection->serve(std::move(admit));
    } catch (const std::exception& error) {
      spdlog::error("a connection was dropped: {}", error.what());
    }
    --(entry->is_admitted ? occupancy.admitted : occupancy.pending);
    connections_.erase(entry);
    if (cut_at_ && connections_.empty()) context_.stop();
  }

  void begin_drain(Clock::time_point cut_at) {
    cut_at_ = cut_at;
    for (const Entry& entry : connections_) entry.connection->finish_request_and_close();
    if (connections_.empty()) context_.stop();
  }

  void join() { thread_.join(); }

 private:
  struct Entry {
    Connection* connection = nullptr;
    bool is_admitted = false;
    bool is_cut = false;
  };

  static void cut(Entry& entry) {
    entry.is_cut = true;
    entry.connection->cut();
  }

  void cut_oldest_pending() {
    const auto found =
        std::ranges::find_if(connections_, [](const Entry& one) { return !one.is_admitted && !one.is_cut; });
    if (found != connections_.end()) cut(*found);
  }

  // Connections are dealt to the threads in turn, so this thread's are a fair sample of all.
  bool admit_entry(Entry& newcomer, Occupancy& occupancy) {
    if (occupancy.admitted < occupancy.slots) {
      ++occupancy.admitted;
      --occupancy.pending;
      return newcomer.is_admitted = true;
    }
    const auto now = Clock::now();
    std::vector<Entry*> admitted;
    std::vector<Connection::Conduct> conducts;
    for (Entry& entry : connections_) {
      if (!entry.is_admitted) continue;
      admitted.push_back(&entry);
      conducts.push_back(entry.connection->conduct(now));
    }
    const auto index = connection_to_evict(conducts, newcomer.connection->conduct(now));
    if (!index) return false;
    std::swap(admitted[*index]->is_admitted, newcomer.is_admitted);
    cut(*admitted[*index]);
    return true;
  }

  void tick() {
    const auto now = Clock::now();
    for (const Entry& entry : connections_) {
      entry.connection->check_deadline(now);
      if (cut_at_ && now >= *cut_at_) entry.connection->cut();
    }
    timer_.expires_after(kTick);
    timer_.async_wait([this](const boost::system::error_code&) { tick(); });
  }

  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  std::list<Entry> connections_;
  std::optional<Clock::time_point> cut_at_;
  std::thread thread_;
};

std::unique_ptr<Certificate> certificate_of(const ServerOptions& options) {
  if (options.tls_certificate_file.empty()) return nullptr;
  return std::make_unique<Certificate>(options.tls_certificate_file, options.tls_key_file);
}

tcp::acceptor listen_on(asio::io_context& context, const Endpoint& endpoint) try {
  const auto found = tcp::resolver(context).resolve(endpoint.host, std::to_string(endpoint.port));
  return {context, found.begin()->endpoint()};
} catch (const boost::system::system_error& error) {
  throw CannotListen(
      fmt::format("cannot listen on {}: {}. Choose another address or port", endpoint.text(), error.code().message()));
}

std::vector<std::shared_ptr<NetworkThread>> make_threads(size_t count) {
  std::vector<std::shared_ptr<NetworkThread>> threads(count);
  for (auto& thread : threads) thread = std::make_shared<NetworkThread>();
  return threads;
}

}  // namespace

asio::io_context& network_context() { return dynamic_cast<NetworkThread&>(*Executor::current()).context(); }

class Server::Threads {
 public:
  explicit Threads(ServerOptions options)
      : options_(std::move(options)),
        certificate_(certificate_of(options_)),
        threads_(make_threads(options_.threads)),
        acceptor_(listen_on(threads_[0]->context(), options_.listen)),
        pause_(threads_[0]->context()),
        url_((certificate_ ? "https://" : "http://") +
             Endpoint{options_.listen.host, acceptor_.local_endpoint().port()}.text()) {}

  const std::string& url() const { return url_; }

  Certificate* certificate() const { return certificate_.get(); }

  void start(Handler& handler) {
    handler_ = &handler;
    accept();
    for (const auto& thread : threads_) thread->start();
  }

  void drain() {
    if (handler_ == nullptr || std::exchange(drained_, true)) return;
    // From the accepting thread, so that it follows every connection that has been handed out.
    threads_[0]->post([this, cut_at = Clock::now() + options_.drain_timeout] {
      acceptor_.close();
      for (const auto& thread : threads_) thread->post([&thread, cut_at] { thread->begin_drain(cut_at); });
    });
    for (const auto& thread : threads_) thread->join();
  }

 private:
  void accept() {
    NetworkThread& thread = *threads_[turn_++ % threads_.size()];
    acceptor_.async_accept(thread.context(),
                           [this, &thread](const boost::system::error_code& error, tcp::socket socket) {
                             if (!acceptor_.is_open()) return;
                             if (!error) {
                               admit(thread, std::move(socket));
                               return accept();
                             }
                             spdlog::warn("cannot accept a connection: {}", error.message());
                             pause_.expires_after(kTick);
                             pause_.async_wait([this](const boost::system::error_code&) { accept(); });
                           });
  }

  void admit(NetworkThread& thread, tcp::socket socket) {
    const bool is_admitted = occupancy_.admitted < occupancy_.slots;
    if (!is_admitted && occupancy_.pending >= 2 * kMaxPending) return;
    ++(is_admitted ? occupancy_.admitted : occupancy_.pending);
    boost::system::error_code ignored;
    std::ignore = socket.set_option(tcp::no_delay(true), ignored);
    setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kUnsentBytes, sizeof kUnsentBytes);
    const auto tls = certificate_ ? certificate_->current() : nullptr;  // OpenSSL keeps it alive for the connection.
    asio::post(thread.context(), [this, &thread, is_admitted, tls, socket = std::move(socket)]() mutable {
      thread.serve(std::make_unique<Connection>(std::move(socket), tls.get(), options_, *handler_), is_admitted,
                   occupancy_);
    });
  }

  const ServerOptions options_;
  const std::unique_ptr<Certificate> certificate_;
  const std::vector<std::shared_ptr<NetworkThread>> threads_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  const std::string url_;
  Handler* handler_ = nullptr;
  size_t turn_ = 0;
  bool drained_ = false;
  Occupancy occupancy_{options_.max_connections};
};

Server::Server(ServerOptions options) : threads_(std::make_unique<Threads>(std::move(options))) {}
Server::~Server() { drain(); }  // NOLINT(bugprone-exception-escape): threads that cannot be joined must not run on

std::string Server::url() const { return threads_->url(); }
Certificate* Server::certificate() const { return threads_->certificate(); }
void Server::start(Handler& handler) { threads_->start(handler); }
void Server::drain() { threads_->drain(); }

}  // namespace crowfly::http
