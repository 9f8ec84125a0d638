#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <limits>

#include "platform/text.h"
#include "sdk/client/http/http.h"

namespace crowfly::client {

class ReplyParser : public boost::beast::http::basic_parser<false> {
 public:
  static constexpr uint32_t kMaxHeadBytes = 64 << 10;

  explicit ReplyParser(bool to_head_request) {
    header_limit(kMaxHeadBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
    skip(to_head_request);
  }

  HttpReply reply;
  std::string_view arrived;  // The body bytes of the last put(), which is not eager and so gives one run.

 protected:
  using Text = boost::beast::string_view;
  using Code = boost::beast::error_code;

  void on_request_impl(boost::beast::http::verb, Text, Text, int, Code&) override {}
  void on_response_impl(int status, Text, int, Code&) override { reply.status = status; }
  void on_field_impl(boost::beast::http::field, Text name, Text value, Code&) override {
    std::string& joined = reply.headers[platform::lower_case({name.data(), name.size()})];
    joined.append(joined.empty() ? "" : ",").append(value.data(), value.size());
  }
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Code&) override {}
  size_t on_body_impl(Text body, Code&) override {
    arrived = {body.data(), body.size()};
    return body.size();
  }
  void on_chunk_header_impl(uint64_t, Text, Code&) override {}
  size_t on_chunk_body_impl(uint64_t, Text body, Code& code) override { return on_body_impl(body, code); }
  void on_finish_impl(Code&) override {}
};

}  // namespace crowfly::client
