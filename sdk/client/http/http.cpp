#include "sdk/client/http/http.h"

#include <fmt/core.h>

#include <cstring>
#include <mutex>
#include <optional>
#include <vector>

#include "crowfly/error.h"
#include "platform/fork.h"
#include "platform/text.h"
#include "protocol/codec.h"
#include "sdk/client/http/reply_parser.h"
#include "sdk/client/http/stream.h"

namespace crowfly::client {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using Stage = HttpFailure::Stage;

constexpr size_t kInboxBytes = 256 << 10;
constexpr size_t kMaxJoinedBodyBytes = 16 << 10;  // Up to this, a body shares its head's packet.
constexpr size_t kMaxIdleConnections = 64;
constexpr int kMaxInterimReplies = 8;
// Under servers' own idle limits, so that few requests meet a connection as it closes.
constexpr std::chrono::seconds kMaxIdleTime{15};

class Connection {
 public:
  Connection(const Endpoint& endpoint, const Trust* trust, const Patience& patience)
      : stream_(endpoint, trust, patience), inbox_(std::make_unique_for_overwrite<std::byte[]>(kInboxBytes)) {}

  HttpReply exchange(const HttpRequest& request) {
    const Patience patience{request.stall_timeout, request.stop};
    reusable_ = false;
    try {
      send(request, patience);
    } catch (const HttpFailure& failure) {
      if (std::optional<HttpReply> refusal = early_refusal(request)) return *std::move(refusal);
      throw HttpFailure(Stage::unsent, failure.what());
    }
    return receive(request, patience);
  }

  bool ended_cleanly() const { return reusable_; }
  bool is_fresh() const { return platform::Clock::now() - idle_since_ < kMaxIdleTime && stream_.is_quiet(); }

 private:
  void send(const HttpRequest& request, const Patience& patience) {
    const bool joined = request.body.size() <= kMaxJoinedBodyBytes;
    std::string head;
    head.reserve(1024 + (joined ? request.body.size() : 0));
    head.append(request.method).append(" ").append(request.target).append(" HTTP/1.1\r\n");
    for (const auto& [name, value] : request.headers) head.append(name).append(": ").append(value).append("\r\n");
    if (request.method == "PUT" || request.method == "POST") {
      head += fmt::format("content-length: {}\r\n", request.body.size());
    }
    head += "\r\n";
    if (joined) head += platform::chars_of(request.body);
    stream_.write(platform::bytes_of(head), patience);
    if (!joined) stream_.write(request.body, patience);
  }

  // A server that refuses a request may say why, and close, before the body is through.
  std::optional<HttpReply> early_refusal(const HttpRequest& request) try {
    HttpReply reply = receive({.method = request.method}, {std::chrono::milliseconds(100), request.stop});
    reusable_ = false;
    if (reply.ok()) return std::nullopt;
    return reply;
  } catch (const HttpFailure&) {
    return std::nullopt;
  }

  HttpReply receive(const HttpRequest& request, const Patience& patience) {
    for (int interim = 0; interim <= kMaxInterimReplies; ++interim) {
      ReplyParser parser(request.method == "HEAD");
      while (!parser.is_header_done()) advance(parser, patience);
      if (parser.reply.status / 100 == 1) continue;

      const BodyHandler* handler = request.handler;
      const bool handled = parser.reply.ok() && handler != nullptr && handler->choose;
      const BodyUse use = handled ? handler->choose(parser.reply) : BodyUse::keep;
      if (use == BodyUse::keep && !parser.is_done()) {
        parser.reply.body.reserve(std::min<uint64_t>(parser.content_length().value_or(0), protocol::kMaxReplyBytes));
      }
      while (use != BodyUse::skip && !parser.is_done()) {
        advance(parser, patience);
        if (parser.arrived.empty()) continue;
        if (use == BodyUse::stream) {
          handler->sink(platform::bytes_of(parser.arrived));
        } else if (parser.reply.body.append(parser.arrived).size() > protocol::kMaxReplyBytes) {
          throw Error(ErrorKind::protocol, "the server's reply is longer than 32 MiB");
        }
      }
      reusable_ = parser.is_done() && parser.keep_alive() && start_ == end_;
      idle_since_ = platform::Clock::now();
      return std::move(parser.reply);
    }
    throw HttpFailure(Stage::sent, "the server sends only interim replies");
  }

  // Takes the parser one step on, reading as much as that needs.
  void advance(ReplyParser& parser, const Patience& patience) {
    parser.arrived = {};
    beast::error_code code = http::error::need_more;
    while (true) {
      if (start_ < end_) start_ += parser.put(boost::asio::const_buffer(&inbox_[start_], end_ - start_), code);
      if (code != http::error::need_more) break;
      if (read_more(patience)) continue;
      if (parser.is_header_done()) parser.put_eof(code);
      if (code) throw HttpFailure(Stage::sent, "the connection closed before the reply was complete");
      return;
    }
    if (code) throw HttpFailure(Stage::sent, "the reply is not valid HTTP: " + code.message());
  }

  bool read_more(const Patience& patience) {
    std::memmove(inbox_.get(), inbox_.get() + start_, end_ - start_);
    end_ -= std::exchange(start_, 0);
    if (end_ == kInboxBytes) throw HttpFailure(Stage::sent, "the reply is not valid HTTP: a line is too long");
    const size_t count = stream_.read_some({&inbox_[end_], kInboxBytes - end_}, patience);
    end_ += count;
    return count > 0;
  }

  Stream stream_;
  std::unique_ptr<std::byte[]> inbox_;
  size_t start_ = 0;
  size_t end_ = 0;
  bool reusable_ = false;
  platform::Clock::time_point idle_since_;
};

class Pools : public Http {
 public:
  Pools(std::vector<Endpoint> endpoints, const Config& config)
      : endpoints_(std::move(endpoints)),
        trust_(endpoints_.front().tls ? std::make_unique<Trust>(config.ca_bundle, config.verify_tls) : nullptr),
        connect_timeout_(config.connect_timeout),
        idle_(endpoints_.size()) {
    // The first use builds a static table, which a fork on another thread must not catch half done.
    const platform::NoFork no_fork;
    http::string_to_field("server");
  }

  HttpReply send(const HttpRequest& request) override {
    Idle& idle = idle_.at(request.endpoint);
    std::unique_ptr<Connection> connection = take_from(idle);
    if (!connection) {
      const Patience patience{std::min(connect_timeout_, request.stall_timeout), request.stop};
      connection = std::make_unique<Connection>(endpoints_[request.endpoint], trust_.get(), patience);
    }
    HttpReply reply = connection->exchange(request);
    const std::lock_guard lock(mutex_);
    if (connection->ended_cleanly() && idle.size() < kMaxIdleConnections) idle.push_back(std::move(connection));
    return reply;
  }

 private:
  using Idle = std::vector<std::unique_ptr<Connection>>;

  std::unique_ptr<Connection> take_from(Idle& idle) {
    while (true) {
      std::unique_lock lock(mutex_);
      if (idle.empty()) return nullptr;
      std::unique_ptr<Connection> connection = std::move(idle.back());
      idle.pop_back();
      lock.unlock();
      if (connection->is_fresh()) return connection;
    }
  }

  const std::vector<Endpoint> endpoints_;
  const std::unique_ptr<Trust> trust_;
  const std::chrono::milliseconds connect_timeout_;
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

}  // namespace

std::unique_ptr<Http> make_http(const std::vector<Endpoint>& endpoints, const Config& config) {
  return std::make_unique<Pools>(endpoints, config);
}

}  // namespace crowfly::client
