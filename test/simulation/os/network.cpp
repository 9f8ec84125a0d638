#include "test/simulation/os/network.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace crowfly::simulation {
namespace {

constexpr size_t kWindowBytes = 1 << 20;

struct Network {
  std::map<Port, Socket*> listeners;
  std::vector<std::shared_ptr<Socket>> ends;  // Of every connection that there has been.
  std::map<std::pair<uint8_t, uint8_t>, Time> held_until;
  std::set<uint8_t> powered_off;
};

Network& network() {
  static auto* const kNetwork = new Network;
  return *kNetwork;
}

Time latency() { return one_in(200) ? random_time(1ms, 50ms) : random_time(20us, 300us); }

}  // namespace

void hold_traffic(uint8_t from, uint8_t to, Time time) {
  Time& until = network().held_until[{from, to}];
  until = std::max(until, now() + time);
}

void hold_one_connection(uint8_t machine, Time time) {
  std::vector<Socket*> open;
  for (const auto& end : network().ends) {
    const bool is_its = end->local.machine == machine || end->remote.machine == machine;
    if (is_its && !end->is_closed_ && !end->is_reset_) open.push_back(end.get());
  }
  if (!open.empty()) one_of(open)->held_until_ = now() + time;
}

void cut_connections(uint8_t machine, uint8_t other) {
  for (const auto& end : network().ends) {
    if (end->local.machine != machine || end->remote.machine != other) continue;
    end->reset();
    end->peer_->reset();
  }
}

void set_power(uint8_t machine, bool is_on) {
  if (!is_on) {
    network().powered_off.insert(machine);
  } else if (network().powered_off.erase(machine) > 0) {
    for (const auto& end : network().ends) end->deliver_due();
  }
}

uint32_t Socket::events() {
  if (is_listening_) return backlog_.empty() ? 0 : POLLIN;
  if (is_reset_) return POLLIN | POLLOUT | POLLRDHUP | POLLHUP | (error != 0 ? POLLERR : 0);
  uint32_t events = inbox_.empty() ? 0 : POLLIN;
  if (has_seen_end_) events |= POLLIN | POLLRDHUP | (has_sent_end_ ? POLLHUP : 0);
  if (has_sent_end_ || (is_connected_ && unread_by_peer_ < kWindowBytes)) events |= POLLOUT;
  return events;
}

void Socket::close(bool has_power) {
  if (is_listening_) network().listeners.erase(local);
  for (const auto& waiting : std::exchange(backlog_, {})) waiting->close(has_power);
  is_closed_ = true;
  if (peer_ && has_power && !is_reset_) transmit({inbox_.empty() ? Packet::Kind::end : Packet::Kind::reset});
  inbox_.clear();
}

int Socket::listen() {
  is_listening_ = network().listeners.emplace(local, this).second;
  return is_listening_ ? 0 : -EADDRINUSE;
}

std::shared_ptr<Socket> Socket::accept() {
  if (backlog_.empty()) return nullptr;
  auto first = std::move(backlog_.front());
  backlog_.pop_front();
  return first;
}

void Socket::connect(Port port) {
  peer_ = std::make_shared<Socket>();
  peer_->peer_ = shared();
  peer_->local = remote = port;
  peer_->remote = local = {this_process().machine, static_cast<uint16_t>(32'768 + network().ends.size() % 32'768)};
  network().ends.insert(network().ends.end(), {shared(), peer_});
  transmit({Packet::Kind::open});
}

ssize_t Socket::send(std::span<const std::byte> bytes) {
  if (is_reset_ || has_sent_end_) return -(error != 0 ? std::exchange(error, 0) : EPIPE);
  if (!is_connected_ || unread_by_peer_ >= kWindowBytes) return -EAGAIN;
  if (bytes.empty()) return 0;
  bytes = bytes.first(std::min(bytes.size(), kWindowBytes - unread_by_peer_));
  unread_by_peer_ += bytes.size();
  const auto middle = bytes.begin() + (one_in(4) ? random_below(bytes.size()) : 0);
  if (middle != bytes.begin()) transmit({Packet::Kind::data, {bytes.begin(), middle}});
  transmit({Packet::Kind::data, {middle, bytes.end()}});
  return std::ssize(bytes);
}

ssize_t Socket::receive(std::span<std::byte> room, bool only_peeks) {
  if (inbox_.empty()) return error != 0 ? -std::exchange(error, 0) : is_reset_ || has_seen_end_ ? 0 : -EAGAIN;
  size_t count = 0;
  while (count < room.size() && !inbox_.empty()) {
    const size_t more = std::min(room.size() - count, inbox_.front().size() - read_of_first_);
    std::copy_n(&inbox_.front()[read_of_first_], more, &room[count]);
    if (only_peeks) return static_cast<ssize_t>(more);
    count += more;
    read_of_first_ = (read_of_first_ + more) % inbox_.front().size();
    if (read_of_first_ == 0) inbox_.pop_front();
  }
  const bool was_full = peer_->unread_by_peer_ >= kWindowBytes;
  peer_->unread_by_peer_ -= count;
  if (was_full) peer_->announce_change();
  return static_cast<ssize_t>(count);
}

void Socket::shut_down(bool reads, bool writes) {
  has_seen_end_ |= reads;
  if (writes && peer_ && !is_reset_ && !std::exchange(has_sent_end_, true)) transmit({Packet::Kind::end});
  announce_change();
}

void Socket::transmit(Packet packet) {
  packet.due = now() + latency();
  at(packet.due, [socket = shared()] { socket->deliver_due(); });
  on_the_way_.push_back(std::move(packet));
}

void Socket::deliver_due() {
  if (on_the_way_.empty() || network().powered_off.contains(remote.machine)) return;
  if (const Time until = std::max(held_until_, network().held_until[{local.machine, remote.machine}]); until > now()) {
    at(until, [socket = shared()] { socket->deliver_due(); });
    return;
  }
  while (!on_the_way_.empty() && on_the_way_.front().due <= now()) {
    Packet packet = std::move(on_the_way_.front());
    on_the_way_.pop_front();
    peer_->take(std::move(packet));
  }
}

void Socket::take(Packet packet) {
  using Kind = Packet::Kind;
  if (packet.kind == Kind::reset) return reset();
  if (is_reset_) return;
  if (packet.kind == Kind::open) {
    const auto found = network().listeners.find(local);
    is_closed_ = found == network().listeners.end();
    if (!is_closed_) {
      is_connected_ = true;
      found->second->backlog_.push_back(shared());
      found->second->announce_change();
      return transmit({Kind::opened});
    }
  }
  if (is_closed_) {
    is_reset_ = packet.kind != Kind::end;
    if (is_reset_) transmit({Kind::reset});
    return;
  }
  is_connected_ = true;
  has_seen_end_ |= packet.kind == Kind::end;
  if (packet.kind == Kind::data) inbox_.push_back(std::move(packet.bytes));
  announce_change();
}

void Socket::reset() {
  on_the_way_.clear();
  if (std::exchange(is_reset_, true)) return;
  error = is_connected_ ? ECONNRESET : ECONNREFUSED;
  announce_change();
}

}  // namespace crowfly::simulation
