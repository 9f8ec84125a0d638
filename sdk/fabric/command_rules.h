#pragma once

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {

// No queue takes a larger command, whatever its target allows.
constexpr uint32_t kMaxTransferBytes = 1 << 20;

// poll() returns once it has completed this much, so that the caller checks the bytes while they are in cache.
constexpr size_t kBytesPerPoll = 1 << 20;

// The precondition of Queue::submit.
inline bool is_well_formed(const Command& command, const Limits& limits) {
  if (command.opcode == Opcode::flush) return command.data.empty();
  if (command.opcode == Opcode::deallocate) {
    return limits.can_deallocate && command.data.empty() && command.deallocated_bytes > 0 &&
           command.deallocated_bytes % limits.block_bytes == 0 && command.offset_bytes % limits.block_bytes == 0;
  }
  return !command.data.empty() && command.data.size() <= limits.max_transfer_bytes &&
         command.data.size() % limits.block_bytes == 0 && command.offset_bytes % limits.block_bytes == 0;
}

inline uint64_t bytes_covered(const Command& command) { return command.data.size() + command.deallocated_bytes; }

// Such as "read of 4096 bytes at offset 0".
inline std::string describe(const Command& command) {
  if (command.opcode == Opcode::flush) return "flush";
  const char* change = command.opcode == Opcode::write ? "write of " : "deallocation of ";
  return (command.opcode == Opcode::read ? "read of " : change) + std::to_string(bytes_covered(command)) +
         " bytes at offset " + std::to_string(command.offset_bytes);
}

}  // namespace crowfly::fabric
