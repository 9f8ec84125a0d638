#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <chrono>
#include <span>

#include "http/deadline_socket.h"
#include "http/server.h"

namespace crowfly::http {

// One client's connection, on one thread.
class Connection : public Exchange {
 public:
  using Clock = std::chrono::steady_clock;

  // `tls` may be null.
  Connection(boost::asio::ip::tcp::socket socket, boost::asio::ssl::context* tls, const ServerOptions& options,
             Handler& handler);

  // What says who gives way when the server is full.
  struct Conduct {
    std::string_view address;
    std::optional<uint64_t> tenant;  // Nothing until a request of its has been let in.
    bool is_idle = false;
    Clock::duration arrears{};  // For how long it has kept the server waiting, beyond what its bytes make up for.
  };

  // Until the connection ends. `admit` is null if it has a slot already.
  Task<> serve(std::function<bool()> admit);
  Conduct conduct(Clock::time_point now) const { return {address_, tenant_, idle_, socket_.arrears(now)}; }

  // One timer a thread calls this for all its connections, which costs less than arming one for each read and write.
  void check_deadline(Clock::time_point now) { socket_.check_deadline(now); }
  void finish_request_and_close();
  void cut() {
    socket_.cut();
    cut_.request_stop();
  }

  const Request& request() const override { return request_; }
  Task<size_t> read(std::span<std::byte> buffer) override;
  void stop_reading() override;
  void respond(Response response, std::optional<uint64_t> length) override {
    response_ = std::move(response);
    unsent_bytes_ = length.value_or(response_.body.size());
  }
  Task<> write(std::span<const std::byte> bytes) override;
  bool has_started_response() const override { return response_started_; }
  void claim_slot(uint64_t tenant) override;
  std::stop_token stop_token() const override { return cut_.get_token(); }

 private:
  Task<bool> serve_one();
  Task<bool> await_request();
  Task<> read_head();
  void take_head();
  Task<size_t> read_chunked(std::span<std::byte> buffer);
  Task<size_t> receive(std::span<std::byte> buffer);
  Task<> receive_buffered(size_t bytes);
  std::string render_head();
  Task<> send(std::span<const std::byte> head, std::span<const std::byte> body);
  Task<> write_chunk(std::string head, std::span<const std::byte> bytes);
  Task<> linger();

  bool has_unread_body() const { return request_.chunked ? !parser_->is_done() : unread_bytes_ > 0; }
  std::span<std::byte> room(size_t bytes) { return {static_cast<std::byte*>(input_.prepare(bytes).data()), bytes}; }

  const std::string address_;
  std::optional<uint64_t> tenant_;
  std::function<bool()> admit_;
  DeadlineSocket socket_;
  const ServerOptions& options_;
  Handler& handler_;
  boost::beast::flat_buffer input_;
  bool idle_ = false;
  bool keep_alive_ = true;
  bool disconnected_ = false;
  bool reading_stopped_ = false;
  std::stop_source cut_;

  std::optional<boost::beast::http::request_parser<boost::beast::http::buffer_body>> parser_;
  Request request_;
  uint64_t unread_bytes_ = 0;
  bool owes_continue_ = false;
  Response response_;
  uint64_t unsent_bytes_ = 0;
  bool response_started_ = false;
};

// Which of a full server's connections gives its slot to a newcomer whose request has been let in, if any does.
std::optional<size_t> connection_to_evict(std::span<const Connection::Conduct> admitted,
                                          const Connection::Conduct& newcomer);

}  // namespace crowfly::http
