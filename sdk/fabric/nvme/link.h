#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "platform/descriptor.h"
#include "platform/socket.h"
#include "sdk/fabric/nvme/wire.h"
#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// The low bits of a command id are a slot below the link's depth. The rest tell a slot's uses apart.
constexpr uint32_t kMaxEntries = 1024;
constexpr uint32_t slot_of(uint16_t command_id) { return command_id % kMaxEntries; }

struct Reply {
  nvme::Response response;
  std::string refusal;  // If not empty, why the command could not be sent; of the response only the id is set.
};

// The transport seam: one connection, which carries one NVMe queue. From its destruction on, no buffer is touched.
class Link {
 public:
  virtual ~Link() = default;

  // The queue's size as the transport agreed it. One command fewer may be in flight.
  virtual uint32_t entries() const = 0;
  virtual uint32_t max_transfer_bytes() const = 0;
  virtual std::string advice() const { return {}; }

  // Queues a command, whose data descriptor the link fills in. Does no I/O.
  virtual void send(const nvme::Capsule& capsule, std::span<std::byte> data) = 0;

  // As Queue::divert_reads, for one read in flight. The second requires the first.
  virtual bool can_divert_read(uint32_t slot) const = 0;
  virtual void divert_read(uint32_t slot) = 0;

  // Makes progress without blocking, and appends replies, only ever to commands in flight. Throws Error if the link
  // broke; what it appended before that still counts.
  virtual void poll(std::vector<Reply>& replies) = 0;
};

struct LinkRequest {
  platform::Endpoint endpoint;
  uint16_t queue_id = 0;
  uint16_t controller_id = nvme::kAnyController;
  uint32_t entries = 0;
  uint32_t in_capsule_bytes = 0;  // What the target takes inside a write's capsule.
  platform::Clock::time_point deadline;
  std::stop_token stop;
};

// Connects a link, which keeps the set readable while its poll() has work. Throws Error.
using LinkConnector = std::unique_ptr<Link> (*)(const LinkRequest& request, platform::PollSet& set);

std::unique_ptr<Link> connect_rdma_link(const LinkRequest& request, platform::PollSet& set);
std::unique_ptr<Link> connect_tcp_link(const LinkRequest& request, platform::PollSet& set);
// The same over a non-blocking socket that is already connected.
std::unique_ptr<Link> open_tcp_link(platform::Descriptor socket, const LinkRequest& request, platform::PollSet& set);

inline LinkConnector connector_for(const Address& address) {
  return address.transport == Transport::rdma ? connect_rdma_link : connect_tcp_link;
}

// A Queue on an NVMe-oF controller, over any transport. Throws Error.
std::unique_ptr<Queue> connect_controller(const Address& address, const ConnectOptions& options);

// The slot of the command that a target names. Throws Error if no such command is in flight.
template <class Slot>
Slot& slot_in_flight(std::vector<Slot>& slots, uint16_t command_id) {
  const uint32_t index = slot_of(command_id);
  if (index >= slots.size() || !slots[index].in_flight || slots[index].id != command_id) {
    throw Error("the target named command id " + std::to_string(command_id) + ", which is not in flight");
  }
  return slots[index];
}

}  // namespace crowfly::fabric
