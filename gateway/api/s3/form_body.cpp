#include "gateway/api/s3/form_body.h"

#include <algorithm>
#include <vector>

#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

// The parser keeps a copy of what it is fed.
constexpr size_t kLeastReadBytes = 4 << 10;
constexpr size_t kMostReadBytes = 64 << 10;

}  // namespace

Task<> FormBody::read_fields() {
  const std::span<std::byte> no_scratch;
  while (!parser_.has_reached_file()) co_await receive(no_scratch);
}

uint64_t FormBody::least_bytes() const {
  if (!exchange_.request().content_length) return 0;
  return most_bytes() - std::min<uint64_t>(most_bytes(), http::FormParser::kMaxFramingBytes);
}

uint64_t FormBody::most_bytes() const {
  return exchange_.request().content_length.value_or(UINT64_MAX) - parser_.bytes_before_file();
}

Task<size_t> FormBody::read(std::span<std::byte> buffer) {
  while (unread_.empty() && !has_ended_) co_await receive(buffer);
  const size_t bytes = unread_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
  unread_.remove_prefix(bytes);
  co_return bytes;
}

Task<> FormBody::receive(std::span<std::byte> scratch) {
  std::vector<std::byte> own;
  if (scratch.size() < kLeastReadBytes) {
    own.resize(kLeastReadBytes);
    scratch = own;
  }
  const size_t bytes = co_await exchange_.read(scratch.first(std::min(scratch.size(), kMostReadBytes)));
  unread_ = parser_.feed(platform::chars_of(scratch.first(bytes)));
  has_ended_ = bytes == 0;
  if (has_ended_) parser_.finish();
}

}  // namespace crowfly::gateway::api
