#include "target/stream.h"

#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cassert>

namespace crowfly::target {

constexpr size_t kInputBytes = 16 << 10;
constexpr size_t kOutputBytes = 64 << 10;

Stream::Stream(platform::Descriptor socket) : socket_(std::move(socket)), input_(kInputBytes) {}

void Stream::get(std::span<std::byte> bytes) {
  const size_t buffered = std::min(bytes.size(), unread_.size());
  std::ranges::copy(unread_.first(buffered), bytes.begin());
  unread_ = unread_.subspan(buffered);
  bytes = bytes.subspan(buffered);
  while (!bytes.empty()) {
    flush();
    std::array<iovec, 2> pieces{{{bytes.data(), bytes.size()}, {input_.data(), input_.size()}}};
    msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    const ssize_t received = recvmsg(socket_.get(), &message, 0);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) throw Ended{};
    const size_t landed = std::min<size_t>(received, bytes.size());
    bytes = bytes.subspan(landed);
    unread_ = std::span(input_).first(received - landed);
  }
  if (is_cut_) throw Ended{};
}

void Stream::skip(size_t count) {
  std::array<std::byte, 256> padding;
  assert(count <= padding.size());
  get(std::span(padding).first(count));
}

void Stream::put_bytes(std::span<const std::byte> bytes) {
  if (output_.size() >= kOutputBytes) flush();
  output_.insert(output_.end(), bytes.begin(), bytes.end());
}

void Stream::put_zeroes(size_t count) { output_.resize(output_.size() + count); }

void Stream::put_file(int file, uint64_t offset, size_t count) {
  send_buffered(MSG_MORE);
  auto position = static_cast<off_t>(offset);
  while (count > 0) {
    const ssize_t sent = sendfile(socket_.get(), file, &position, count);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET)) throw Ended{};
    if (sent <= 0) platform::throw_system_error("cannot send from the file", sent == 0 ? ENODATA : errno);
    count -= sent;
  }
}

void Stream::send_buffered(int flags) {
  for (std::span<const std::byte> rest = output_; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), flags | MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) throw Ended{};
    rest = rest.subspan(sent);
  }
  output_.clear();
}

bool Stream::wait_for_input_or(int other) {
  if (!unread_.empty()) return true;
  flush();
  std::array<pollfd, 2> watched{{{socket_.get(), POLLIN, 0}, {other, POLLIN, 0}}};
  if (poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) platform::throw_system_error("cannot wait");
  return watched[0].revents != 0;
}

void Stream::pause_until(platform::Clock::time_point when) {
  if (when <= platform::Clock::now()) return;
  flush();
  if (platform::wait_for(socket_.get(), POLLRDHUP, when)) throw Ended{};
}

void Stream::cut() {
  is_cut_ = true;
  shutdown(socket_.get(), SHUT_RDWR);
}

}  // namespace crowfly::target
