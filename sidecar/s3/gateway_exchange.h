#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "http/exchange.h"
#include "http/waiting.h"
#include "sdk/client/http/http.h"
#include "sdk/client/http/stream.h"

namespace crowfly::sidecar::s3 {

std::string render_head(std::string_view method, std::string_view target, const http::Fields& headers);

struct ReplyHead {
  int status = 0;
  http::Fields headers;  // As they were spelt, without those that concern only the connection.
  std::optional<uint64_t> length;

  std::string_view header(std::string_view name) const;  // Empty if it is absent.
  void erase(std::string_view name);
};

// One request to a gateway and its reply, on a network thread. One coroutine may send while another reads.
// Faults are thrown as client::HttpFailure.
class GatewayExchange {
 public:
  using Release = std::function<void(std::unique_ptr<client::Stream>)>;

  // `release` gets the stream at the end, if it can take another request.
  GatewayExchange(std::unique_ptr<client::Stream> stream, client::Patience patience, Release release);
  ~GatewayExchange();

  Task<> send(std::span<const std::byte> bytes);
  // While more of the request is to come, the gateway may stay silent for as long as it likes.
  void end_request() { is_sending_ = false; }
  void resume_request() { is_sending_ = true; }
  void stop_sending();  // Fails any send(), now or later.
  void cut();           // Fails every call.

  // The next, which may be an interim one. The gateway may take `longest` over it.
  Task<> read_head(bool is_to_head_request, std::chrono::milliseconds longest);
  Task<size_t> read(std::span<std::byte> buffer);  // 0 at the body's end.
  Task<std::string> read_text(size_t limit_bytes);

  bool has_timed_out() const { return has_timed_out_; }

  ReplyHead head;
  size_t endpoint = 0;  // Its place in the list.

 private:
  class Parser;

  Task<> wait(short events, std::chrono::milliseconds longest, bool is_for_reply);
  Task<size_t> receive(std::span<std::byte> buffer, std::chrono::milliseconds longest);
  Task<> advance(std::chrono::milliseconds longest);

  std::unique_ptr<client::Stream> stream_;
  std::optional<http::Readiness> readiness_;
  const client::Patience patience_;
  const Release release_;
  bool is_sending_ = true;
  bool is_spent_ = false;
  bool has_timed_out_ = false;
  std::unique_ptr<Parser> parser_;
  std::string inbox_;
  size_t parsed_bytes_ = 0;               // Of the inbox.
  std::optional<uint64_t> unread_bytes_;  // Of a body whose length is known, which the parser does not see.
};

}  // namespace crowfly::sidecar::s3
