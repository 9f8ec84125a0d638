#pragma once

#include <string>
#include <string_view>

#include "gateway/error.h"
#include "http/exchange.h"
#include "http/form_parser.h"

namespace crowfly::gateway::api {

// A form upload, seen as a request whose body is the file alone and is of unknown length. Faults are thrown as Error.
class FormBody : public http::Exchange {
 public:
  FormBody(http::Exchange& exchange, std::string_view boundary) : exchange_(exchange), parser_(boundary) {}

  // Reads up to the file. Everything else requires that it has.
  Task<> read_fields();
  const Fields& fields() const { return parser_.fields(); }
  const std::string& filename() const { return parser_.filename(); }

  // Bounds on the file's size, from the request's.
  uint64_t least_bytes() const;
  uint64_t most_bytes() const;

  const http::Request& request() const override { return request_; }
  // It gives 0 only once the rest of the form has been read, and is well-formed.
  Task<size_t> read(std::span<std::byte> buffer) override;
  void respond(http::Response response, std::optional<uint64_t> length) override {
    exchange_.respond(std::move(response), length);
  }
  Task<> write(std::span<const std::byte> bytes) override { return exchange_.write(bytes); }
  bool has_started_response() const override { return exchange_.has_started_response(); }

 private:
  Task<> receive(std::span<std::byte> scratch);

  http::Exchange& exchange_;
  const http::Request request_;
  http::FormParser parser_;
  std::string_view unread_;  // Of the file, in the parser's memory.
  bool has_ended_ = false;
};

}  // namespace crowfly::gateway::api
