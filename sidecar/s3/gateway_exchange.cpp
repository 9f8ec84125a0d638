#include "sidecar/s3/gateway_exchange.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "sdk/client/http/reply_parser.h"

namespace crowfly::sidecar::s3 {
namespace {

using client::HttpFailure;
using std::chrono::milliseconds;

constexpr size_t kInboxStepBytes = 4 << 10;
constexpr milliseconds kStopCheck{250};

HttpFailure broken(const std::string& cause) { return {HttpFailure::Stage::sent, cause}; }

bool is_named(const std::pair<std::string, std::string>& header, std::string_view name) {
  return boost::beast::iequals(header.first, name);
}

}  // namespace

std::string render_head(std::string_view method, std::string_view target, const http::Fields& headers) {
  std::string head;
  head.reserve(1024);
  head.append(method).append(" ").append(target).append(" HTTP/1.1\r\n");
  for (const auto& [name, value] : headers) head.append(name).append(":").append(value).append("\r\n");
  return head.append("\r\n");
}

std::string_view ReplyHead::header(std::string_view name) const {
  const auto found = std::ranges::find_if(headers, [name](const auto& one) { return is_named(one, name); });
  return found == headers.end() ? std::string_view() : found->second;
}

void ReplyHead::erase(std::string_view name) {
  std::erase_if(headers, [name](const auto& one) { return is_named(one, name); });
}

class GatewayExchange::Parser : public client::ReplyParser {
 public:
  Parser(bool is_to_head_request, ReplyHead& head) : ReplyParser(is_to_head_request), head_(head) {}

 private:
  void on_field_impl(boost::beast::http::field field, Text name, Text value, Code&) override {
    using enum boost::beast::http::field;
    if (field == content_length) head_.length = platform::parse_number(value);
    // The server writes its own.
    constexpr std::array kDropped{content_length, transfer_encoding, connection, keep_alive, server, date};
    if (std::ranges::count(kDropped, field) == 0) head_.headers.emplace_back(name, value);
  }

  ReplyHead& head_;
};

GatewayExchange::GatewayExchange(std::unique_ptr<client::Stream> stream, client::Patience patience, Release release)
    : stream_(std::move(stream)), patience_(std::move(patience)), release_(std::move(release)) {}

GatewayExchange::~GatewayExchange() {
  readiness_.reset();
  if (is_sending_ || is_spent_ || !parser_ || head.status < 200) return;
  const bool is_read = unread_bytes_ ? *unread_bytes_ == 0 : parser_->is_done();
  if (is_read && parser_->keep_alive() && parsed_bytes_ == inbox_.size()) release_(std::move(stream_));
}

void GatewayExchange::stop_sending() {
  is_sending_ = false;
  is_spent_ = true;
  shutdown(stream_->descriptor(), SHUT_WR);
}

void GatewayExchange::cut() {
  stop_sending();
  shutdown(stream_->descriptor(), SHUT_RD);
}

Task<> GatewayExchange::wait(short events, milliseconds longest, bool is_for_reply) {
  if (!readiness_) readiness_.emplace(stream_->descriptor());
  for (milliseconds left = longest; left.count() > 0;) {
    if (patience_.stop.stop_requested()) throw http::Disconnected("the connection was cut");
    auto readiness = events == POLLIN ? readiness_->readable(kStopCheck) : readiness_->writable(kStopCheck);
    const bool is_ready = co_await readiness;
    if (is_ready) co_return;
    if (!is_for_reply || !is_sending_) left -= kStopCheck;
  }
  has_timed_out_ = true;
  throw broken("timed out after " + std::to_string(longest.count()) + " ms of silence");
}

Task<> GatewayExchange::send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const client::Stream::Step step = stream_->try_write(bytes);
    if (step.awaited != 0) co_await wait(step.awaited, patience_.timeout, false);
    bytes = bytes.subspan(step.bytes);
  }
}

Task<size_t> GatewayExchange::receive(std::span<std::byte> buffer, milliseconds longest) {
  for (;;) {
    const client::Stream::Step step = stream_->try_read(buffer);
    if (step.awaited == 0) co_return step.bytes;
    co_await wait(step.awaited, longest, true);
  }
}

// Takes the parser one step on, reading as much as that needs.
Task<> GatewayExchange::advance(milliseconds longest) {
  boost::beast::error_code code = boost::beast::http::error::need_more;
  for (;;) {
    if (parsed_bytes_ < inbox_.size()) parsed_bytes_ += parser_->put(boost::asio::buffer(inbox_) + parsed_bytes_, code);
    if (code != boost::beast::http::error::need_more) break;
    const size_t kept = inbox_.erase(0, std::exchange(parsed_bytes_, 0)).size();
    if (kept > client::ReplyParser::kMaxHeadBytes) throw broken("the reply is not valid HTTP: a line is too long");
    inbox_.resize(kept + kInboxStepBytes);
    const size_t bytes = co_await receive(std::as_writable_bytes(std::span(inbox_)).subspan(kept), longest);
    inbox_.resize(kept + bytes);
    if (bytes > 0) continue;
    is_spent_ = true;
    if (parser_->is_header_done()) parser_->put_eof(code);
    if (code) throw broken("the connection closed before the reply was complete");
    co_return;
  }
  if (code) throw broken("the reply is not valid HTTP: " + code.message());
}

Task<> GatewayExchange::read_head(bool is_to_head_request, milliseconds longest) {
  head = {};
  parser_ = std::make_unique<Parser>(is_to_head_request, head);
  while (!parser_->is_header_done()) co_await advance(longest);
  head.status = parser_->reply.status;
  unread_bytes_ = parser_->is_done() ? std::optional<uint64_t>(0) : head.length;
}

Task<size_t> GatewayExchange::read(std::span<std::byte> buffer) {
  if (!unread_bytes_) {
    std::string_view& arrived = parser_->arrived;
    while (arrived.empty() && !parser_->is_done()) co_await advance(patience_.timeout);
    const size_t bytes = arrived.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    arrived.remove_prefix(bytes);
    co_return bytes;
  }
  buffer = buffer.first(std::min<uint64_t>(buffer.size(), *unread_bytes_));
  if (buffer.empty()) co_return 0;
  size_t bytes = inbox_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(), parsed_bytes_);
  parsed_bytes_ += bytes;
  if (bytes == 0) bytes = co_await receive(buffer, patience_.timeout);
  if (bytes == 0) throw broken("the connection closed before the reply was complete");
  *unread_bytes_ -= bytes;
  co_return bytes;
}

Task<std::string> GatewayExchange::read_text(size_t limit_bytes) {
  std::string text;
  if (head.length) text.reserve(std::min<uint64_t>(*head.length, limit_bytes) + kInboxStepBytes);
  for (size_t bytes = 1; bytes > 0;) {
    const size_t had = text.size();
    if (had > limit_bytes) throw broken("the reply is too long");
    text.resize(had + kInboxStepBytes);
    bytes = co_await read(std::as_writable_bytes(std::span(text)).subspan(had));
    text.resize(had + bytes);
  }
  co_return text;
}

}  // namespace crowfly::sidecar::s3
