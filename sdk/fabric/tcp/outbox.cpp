#include "sdk/fabric/tcp/outbox.h"

#include <sys/socket.h>

#include <algorithm>

#include "platform/descriptor.h"
#include "sdk/fabric/command_rules.h"

namespace crowfly::fabric::tcp {

void Outbox::send(int socket) {
  if (entries_.empty()) return;
  std::array<iovec, 128> pieces;
  msghdr message{.msg_iov = pieces.data()};
  size_t skip = sent_of_first_;
  size_t offered = 0;
  for (Entry& entry : entries_) {
    if (message.msg_iovlen + 2 > pieces.size() || offered > 2 * kBytesPerPoll) break;
    for (const std::span<std::byte> piece : {std::span(entry.head).first(entry.head_bytes), entry.data}) {
      const size_t skipped = std::min(skip, piece.size());
      skip -= skipped;
      if (skipped == piece.size()) continue;
      pieces[message.msg_iovlen++] = {piece.data() + skipped, piece.size() - skipped};
      offered += piece.size() - skipped;
    }
  }

  const ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0) platform::throw_system_error("the connection was lost");

  sent_of_first_ += sent;
  auto first = entries_.begin();
  for (; first != entries_.end() && sent_of_first_ >= first->head_bytes + first->data.size(); ++first) {
    sent_of_first_ -= first->head_bytes + first->data.size();
    --*first->unsent;
  }
  entries_.erase(entries_.begin(), first);
}

}  // namespace crowfly::fabric::tcp
