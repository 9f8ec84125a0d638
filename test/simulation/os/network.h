#pragma once

// TCP between machines, in memory. Machine N has the address 127.0.1.N, though nothing reaches a real socket.

#include <cstddef>
#include <deque>

#include "test/simulation/os/descriptors.h"

namespace crowfly::simulation {

struct Port {
  uint8_t machine = 0;
  uint16_t number = 0;

  auto operator<=>(const Port&) const = default;
};

inline std::string address_of(uint8_t machine) { return "127.0.1." + std::to_string(machine); }

// What is sent that way meanwhile arrives afterwards, even if its sender has gone.
void hold_traffic(uint8_t from, uint8_t to, Time time);
// The same, for one direction of one of the machine's connections.
void hold_one_connection(uint8_t machine, Time time);
// Resets both ends of each, and loses what was on its way.
void cut_connections(uint8_t machine, uint8_t other);
// Traffic to a machine waits while it is off.
void set_power(uint8_t machine, bool is_on);

// Its calls return what the system calls do, or minus the error.
class Socket : public Pollable {
 public:
  uint32_t events() override;
  void close(bool has_power) override;

  int listen();
  std::shared_ptr<Socket> accept();  // Null if none is waiting.
  void connect(Port port);
  ssize_t send(std::span<const std::byte> bytes);
  ssize_t receive(std::span<std::byte> room, bool only_peeks);
  void shut_down(bool reads, bool writes);

  Port local;
  Port remote;
  bool blocks = true;
  int error = 0;

 private:
  friend void hold_traffic(uint8_t, uint8_t, Time);
  friend void hold_one_connection(uint8_t, Time);
  friend void cut_connections(uint8_t, uint8_t);
  friend void set_power(uint8_t, bool);

  struct Packet {
    enum class Kind { open, opened, data, end, reset };
    Kind kind;
    std::vector<std::byte> bytes{};
    Time due{};
  };

  std::shared_ptr<Socket> shared() { return std::static_pointer_cast<Socket>(shared_from_this()); }
  void transmit(Packet packet);
  void deliver_due();
  void take(Packet packet);
  void reset();

  std::shared_ptr<Socket> peer_;
  bool is_listening_ = false;
  bool is_connected_ = false;
  bool is_closed_ = false;
  bool is_reset_ = false;
  bool has_sent_end_ = false;
  bool has_seen_end_ = false;
  Time held_until_{};
  std::deque<Packet> on_the_way_;
  size_t unread_by_peer_ = 0;
  std::deque<std::vector<std::byte>> inbox_;
  size_t read_of_first_ = 0;
  std::deque<std::shared_ptr<Socket>> backlog_;
};

}  // namespace crowfly::simulation
