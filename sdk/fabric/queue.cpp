#include "sdk/fabric/queue.h"

#include <poll.h>

#include <algorithm>

#include "platform/descriptor.h"
#include "sdk/fabric/block/block_queue.h"
#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/nvme/link.h"

namespace crowfly::fabric {
namespace {

constexpr std::chrono::milliseconds kStopCheckInterval{50};

void run_whole(Queue& queue, const Command& command) {
  if (!is_well_formed(command, queue.limits())) throw Error("a " + describe(command) + " is not in whole blocks");
  std::vector<Completion> completions;
  queue.submit(command);
  for (queue.poll(completions); completions.empty(); queue.poll(completions)) {
    platform::wait_for(queue.descriptor(), POLLIN, platform::Clock::now() + kStopCheckInterval);
  }
  if (completions.front().outcome != Outcome::done) throw Error(completions.front().cause);
}

}  // namespace

std::unique_ptr<Queue> connect(const Address& address, const ConnectOptions& options) {
  try {
    if (options.depth == 0) throw Error("the queue's depth must be at least 1");
    if (address.transport == Transport::block) return open_block_queue(address, options);
    return connect_controller(address, options);
  } catch (const Standby& error) {
    throw Standby(address.url() + ": " + error.what());
  } catch (const std::runtime_error& error) {
    throw Error(address.url() + ": " + error.what());
  }
}

void run(Queue& queue, const Command& command) {
  if (command.opcode == Opcode::flush || command.opcode == Opcode::deallocate) return run_whole(queue, command);
  const size_t step = queue.limits().max_transfer_bytes;
  for (size_t at = 0; at < command.data.size(); at += step) {
    run_whole(queue, {.opcode = command.opcode,
                      .offset_bytes = command.offset_bytes + at,
                      .data = command.data.subspan(at, std::min(step, command.data.size() - at))});
  }
}

}  // namespace crowfly::fabric
