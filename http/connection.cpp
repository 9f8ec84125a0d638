#include "http/connection.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "platform/dates.h"
#include "platform/text.h"

namespace crowfly::http {
namespace {

namespace beast = boost::beast;
using platform::bytes_of;

constexpr size_t kMaxHeadBytes = 32 << 10;
constexpr size_t kHeadReadBytes = 8 << 10;
constexpr size_t kChunkedReadBytes = 64 << 10;
constexpr std::chrono::seconds kLinger{5};

Error timed_out() {
  return {Code::request_timeout, "Your socket connection to the server was not read from or written to in time."};
}

Error malformed(const beast::error_code& error) { return {Code::bad_request, "Malformed HTTP: " + error.message()}; }

std::string address_of(const boost::asio::ip::tcp::socket& socket) {
  boost::system::error_code ignored;
  const boost::asio::ip::address address = socket.remote_endpoint(ignored).address();
  const bool is_mapped = address.is_v6() && address.to_v6().is_v4_mapped();
  return is_mapped ? make_address_v4(boost::asio::ip::v4_mapped, address.to_v6()).to_string() : address.to_string();
}

}  // namespace

Connection::Connection(boost::asio::ip::tcp::socket socket, boost::asio::ssl::context* tls,
                       const ServerOptions& options, Handler& handler)
    : address_(address_of(socket)), socket_(std::move(socket), tls), options_(options), handler_(handler) {}

void Connection::finish_request_and_close() {
  keep_alive_ = false;
  if (idle_) socket_.check_deadline(Clock::time_point::max());
}

Task<> Connection::serve(std::function<bool()> admit) {
  admit_ = std::move(admit);
  if (socket_.uses_tls()) {
    socket_.set_timeout(admit_ ? kLinger : options_.stall_timeout, false);
    idle_ = true;
    const auto shaken = co_await socket_.handshake();
    if (shaken.failed) co_return;
  }
  try {
    for (bool again = keep_alive_; again;) again = co_await serve_one();
  } catch (const Disconnected&) {
    co_return;
  }
}

void Connection::claim_slot(uint64_t tenant) {
  tenant_ = tenant;
  if (admit_ && !admit_())
    throw Error(Code::slow_down, "The gateway has as many connections as --max-connections allows.");
  admit_ = nullptr;
}

Task<bool> Connection::serve_one() {
  const bool arrived = co_await await_request();
  if (!arrived) co_return false;
  request_ = {};
  unread_bytes_ = 0;
  response_started_ = false;
  bool refused = false;
  try {
    co_await read_head();
  } catch (const Error& error) {
    respond(handler_.refusal(error), std::nullopt);
    refused = true;
    keep_alive_ = false;
  }
  socket_.set_timeout(options_.stall_timeout, true);
  if (!refused) co_await handler_.serve(*this);
  if (disconnected_) co_return false;
  if (!response_started_) co_await write(bytes_of(response_.body));
  if (unsent_bytes_ > 0) co_return false;
  response_ = {};
  if (keep_alive_) co_return true;
  if (refused || has_unread_body() || input_.size() > 0) {
    co_await linger();
  } else if (socket_.uses_tls()) {
    socket_.set_timeout(Clock::duration::zero(), false);
    co_await socket_.end_tls();
  }
  co_return false;
}

Task<bool> Connection::await_request() {
  socket_.set_timeout(admit_ ? kLinger : options_.idle_timeout, false);
  while (true) {
    // HTTP allows blank lines between requests.
    const std::string_view waiting(static_cast<const char*>(input_.data().data()), input_.size());
    input_.consume(std::min(waiting.size(), waiting.find_first_not_of("\r\n")));
    if (input_.size() > 0) co_return true;
    if (input_.capacity() > kMaxHeadBytes) input_.shrink_to_fit();
    idle_ = true;
    const auto result = co_await socket_.read(room(kHeadReadBytes));
    idle_ = false;
    if (result.failed) co_return false;
    input_.commit(result.bytes);
  }
}

Task<> Connection::read_head() {
  socket_.set_timeout(options_.stall_timeout, false);
  parser_.emplace();
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
  for (size_t parsed = 0;;) {
    beast::error_code error;
    const size_t used = parser_->put(input_.data(), error);
    input_.consume(used);
    parsed += used;
    if (error == beast::http::error::header_limit || parsed + (error ? input_.size() : 0) > kMaxHeadBytes) {
      throw Error(Code::header_section_too_large, "The request line and headers together are at most 32 KiB.");
    }
    if (error && error != beast::http::error::need_more) throw malformed(error);
    if (parser_->is_header_done()) break;
    co_await receive_buffered(kHeadReadBytes);
  }
  take_head();
  // Neither copy of a large head is needed while its request lasts.
  parser_->get().clear();
  if (input_.capacity() > 2 * kHeadReadBytes && input_.size() <= kHeadReadBytes) input_.shrink_to_fit();
}

void Connection::take_head() {
  const auto& head = parser_->get();
  request_.method = head.method_string();
  request_.target = head.target();
  request_.over_tls = socket_.uses_tls();
  request_.tls_version = socket_.tls_version();
  request_.peer = address_;
  request_.headers.reserve(16);
  for (const auto& field : head) {
    std::string name = platform::lower_case(field.name_string());
    // A proxy may frame the body by an encoding that Beast ignores, and then see different requests.
    if (name == "transfer-encoding" && !beast::iequals(field.value(), "chunked")) {
      throw Error(Code::not_implemented, "The only Transfer-Encoding is chunked.");
    }
    request_.headers.emplace_back(std::move(name), field.value());
  }
  request_.chunked = parser_->chunked();
  if (const auto length = parser_->content_length()) request_.content_length = unread_bytes_ = *length;
  request_.expects_continue = head.version() > 10 && beast::iequals(head[beast::http::field::expect], "100-continue");
  owes_continue_ = request_.expects_continue;
  keep_alive_ = keep_alive_ && head.keep_alive();
}

Task<size_t> Connection::read(std::span<std::byte> buffer) {
  if (std::exchange(owes_continue_, false)) {
    const std::span<const std::byte> nothing;
    co_await send(bytes_of("HTTP/1.1 100 Continue\r\n\r\n"), nothing);
  }
  if (request_.chunked) co_return co_await read_chunked(buffer);
  buffer = buffer.first(std::min<uint64_t>(buffer.size(), unread_bytes_));
  if (buffer.empty()) co_return 0;
  if (input_.size() == 0 && buffer.size() < kHeadReadBytes) co_await receive_buffered(kHeadReadBytes);
  size_t bytes = std::min(buffer.size(), input_.size());
  if (bytes > 0) {
    std::memcpy(buffer.data(), input_.data().data(), bytes);
    input_.consume(bytes);
  } else {
    bytes = co_await receive(buffer);
  }
  unread_bytes_ -= bytes;
  co_return bytes;
}

Task<size_t> Connection::read_chunked(std::span<std::byte> buffer) {
  auto& body = parser_->get().body();
  body.data = buffer.data();
  body.size = buffer.size();
  parser_->eager(true);
  for (bool starved = input_.size() == 0; body.size == buffer.size() && !parser_->is_done();) {
    if (starved) {
      if (input_.size() > kMaxHeadBytes) throw Error(Code::bad_request, "A chunk's header or trailer is over 32 KiB.");
      co_await receive_buffered(std::clamp(buffer.size(), kHeadReadBytes, kChunkedReadBytes));
    }
    beast::error_code error;
    input_.consume(parser_->put(input_.data(), error));
    starved = error == beast::http::error::need_more || input_.size() == 0;
    if (error && error != beast::http::error::need_more && error != beast::http::error::need_buffer) {
      throw malformed(error);
    }
  }
  co_return buffer.size() - body.size;
}

void Connection::stop_reading() {
  reading_stopped_ = true;
  keep_alive_ = false;
  socket_.check_deadline(Clock::time_point::max());
}

Task<size_t> Connection::receive(std::span<std::byte> buffer) {
  if (reading_stopped_) throw timed_out();
  const auto result = co_await socket_.read(buffer);
  if (result.timed_out) throw timed_out();
  if (result.failed) throw Error(Code::incomplete_body, "The connection ended before the request did.");
  co_return result.bytes;
}

Task<> Connection::receive_buffered(size_t bytes) {
  const size_t received = co_await receive(room(bytes));
  input_.commit(received);
}

std::string Connection::render_head() {
  const int status = response_.status;
  // What follows a body that was found wrong may be the rest of it, under too short a Content-Length.
  const bool may_be_out_of_step = status == 400 && request_.content_length > 0U && input_.size() > 0;
  const bool ends_by_closing = unsent_bytes_ == kUnknownLength && parser_->get().version() == 10;
  if (has_unread_body() || may_be_out_of_step || ends_by_closing || admit_) keep_alive_ = false;
  std::string head;
  head.reserve(512);
  // Some clients that wait for 100 Continue misread whatever comes in its place on a connection that they reuse.
  if (std::exchange(owes_continue_, false) && keep_alive_) head = "HTTP/1.1 100 Continue\r\n\r\n";
  const auto reason = beast::http::obsolete_reason(static_cast<beast::http::status>(status));
  head.append("HTTP/1.1 ").append(std::to_string(status)).append(" ").append(reason.data(), reason.size());
  head.append("\r\nServer: Crowfly\r\nDate: ").append(platform::http_date_now());
  if (status == 204 || status == 304) {
    unsent_bytes_ = 0;
  } else if (unsent_bytes_ == kUnknownLength) {
    if (!ends_by_closing) head.append("\r\nTransfer-Encoding: chunked");
  } else {
    head.append("\r\nContent-Length: ").append(std::to_string(unsent_bytes_));
  }
  if (!keep_alive_) head.append("\r\nConnection: close");
  if (keep_alive_ && parser_->get().version() == 10) head.append("\r\nConnection: keep-alive");
  for (const auto& [name, value] : response_.headers) {
    const auto start = static_cast<ptrdiff_t>(head.append("\r\n").size());
    head.append(name).append(": ").append(value);
    std::replace_if(
        head.begin() + start, head.end(), [](char letter) { return letter == '\r' || letter == '\n'; }, ' ');
  }
  head.append("\r\n\r\n");
  return head;
}

Task<> Connection::write(std::span<const std::byte> bytes) {
  std::string head;
  if (!std::exchange(response_started_, true)) {
    head = render_head();
    socket_.set_timeout(options_.stall_timeout, true);
  }
  if (request_.method == "HEAD") unsent_bytes_ = 0;
  if (unsent_bytes_ == kUnknownLength) co_return co_await write_chunk(std::move(head), bytes);
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), unsent_bytes_));
  co_await send(bytes_of(head), bytes);
  unsent_bytes_ -= bytes.size();
}

Task<> Connection::write_chunk(std::string head, std::span<const std::byte> bytes) {
  const bool is_framed = parser_->get().version() > 10;
  if (is_framed) head += fmt::format("{:x}\r\n", bytes.size());
  co_await send(bytes_of(head), bytes);
  const std::span<const std::byte> nothing;
  if (is_framed) co_await send(bytes_of("\r\n"), nothing);
  if (bytes.empty()) unsent_bytes_ = 0;
}

Task<> Connection::send(std::span<const std::byte> head, std::span<const std::byte> body) {
  while (!head.empty() || !body.empty()) {
    const auto result = co_await socket_.write(head, body);
    disconnected_ = result.failed;
    if (disconnected_) throw Disconnected(result.timed_out ? "the client reads too slowly" : "the client went away");
    const size_t of_head = std::min(result.bytes, head.size());
    head = head.subspan(of_head);
    body = body.subspan(result.bytes - of_head);
  }
}

// Closing with input unread would reset the connection, and the client might lose the response.
Task<> Connection::linger() {
  socket_.stop_sending();
  socket_.set_timeout(kLinger, false);
  input_.clear();
  for (const auto end = Clock::now() + kLinger; Clock::now() < end;) {
    const auto result = co_await socket_.read(room(kHeadReadBytes));
    if (result.failed) break;
  }
}

}  // namespace crowfly::http
