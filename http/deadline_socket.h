#pragma once

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <chrono>
#include <coroutine>
#include <optional>
#include <span>
#include <tuple>

namespace crowfly::http {

// A socket, with or without TLS, whose peer may keep it waiting for only so long. Waiting uses up time, and each
// byte moved earns some back, so a transfer may pause but not crawl.
class DeadlineSocket {
 public:
  using Clock = std::chrono::steady_clock;

  struct Result {
    size_t bytes = 0;
    bool failed = false;
    bool timed_out = false;
  };

  // Each call below starts an operation, which must be awaited before the next.
  class [[nodiscard]] Operation {
   public:
    explicit Operation(DeadlineSocket& socket) : socket_(socket) {}
    bool await_ready() const { return false; }  // Asio never completes inside the call that starts.
    void await_suspend(std::coroutine_handle<> waiter) { socket_.waiter_ = waiter; }
    Result await_resume() const { return socket_.result_; }

   private:
    DeadlineSocket& socket_;
  };

  DeadlineSocket(boost::asio::ip::tcp::socket socket, boost::asio::ssl::context* tls) : socket_(std::move(socket)) {
    if (tls != nullptr) tls_.emplace(socket_, *tls);
  }

  bool uses_tls() const { return tls_.has_value(); }
  std::string_view tls_version() {
    if (!tls_) return {};
    return SSL_version(tls_->native_handle()) == TLS1_2_VERSION ? "1.2" : "1.3";
  }

  // With `earned_back`, the peer must move 1 KiB a second, and may fall behind by `limit`. Without, that is all it has.
  void set_timeout(Clock::duration limit, bool earned_back) {
    limit_ = time_left_ = limit;
    most_time_left_ = earned_back ? limit : Clock::duration::zero();
  }

  Operation handshake() {
    tls_->async_handshake(boost::asio::ssl::stream_base::server, start());
    return Operation(*this);
  }

  Operation read(std::span<std::byte> into) {
    const boost::asio::mutable_buffer buffer(into.data(), into.size());
    if (tls_) {
      tls_->async_read_some(buffer, start());
    } else {
      socket_.async_read_some(buffer, start());
    }
    return Operation(*this);
  }

  Operation write(std::span<const std::byte> first, std::span<const std::byte> second) {
    const std::array<boost::asio::const_buffer, 2> buffers{
        {{first.data(), first.size()}, {second.data(), second.size()}}};
    if (tls_) {
      tls_->async_write_some(buffers, start());
    } else {
      socket_.async_write_some(buffers, start());
    }
    return Operation(*this);
  }

  // Sends TLS's closing alert, and waits for the peer's.
  Operation end_tls() {
    tls_->async_shutdown(start());
    return Operation(*this);
  }

  // How much of its time the peer has used, if it is being waited for.
  Clock::duration arrears(Clock::time_point now) const {
    return waiter_ ? limit_ - time_left_ + (now - started_) : Clock::duration();
  }

  void check_deadline(Clock::time_point now) {
    if (waiter_ && now - started_ >= time_left_) std::ignore = socket_.cancel(ignored_);
  }
  void stop_sending() { std::ignore = socket_.shutdown(boost::asio::socket_base::shutdown_send, ignored_); }
  void cut() { std::ignore = socket_.shutdown(boost::asio::socket_base::shutdown_both, ignored_); }

 private:
  static constexpr std::chrono::nanoseconds kEarnedPerByte{1'000'000'000 / 1024};

  struct Completion {
    DeadlineSocket* socket;
    void operator()(const boost::system::error_code& error, size_t bytes = 0) const { socket->end(error, bytes); }
  };

  Completion start() {
    started_ = Clock::now();
    return {this};
  }

  void end(const boost::system::error_code& error, size_t bytes) {
    time_left_ -= Clock::now() - started_;
    time_left_ =
        std::max(time_left_, std::min(most_time_left_, time_left_ + kEarnedPerByte * static_cast<int64_t>(bytes)));
    result_ = {bytes, error.failed(), error == boost::asio::error::operation_aborted};
    std::exchange(waiter_, nullptr).resume();
  }

  boost::asio::ip::tcp::socket socket_;
  std::optional<boost::asio::ssl::stream<boost::asio::ip::tcp::socket&>> tls_;
  Clock::duration limit_{};
  Clock::duration time_left_{};
  Clock::duration most_time_left_{};
  Clock::time_point started_;
  std::coroutine_handle<> waiter_;
  Result result_;
  boost::system::error_code ignored_;
};

}  // namespace crowfly::http
