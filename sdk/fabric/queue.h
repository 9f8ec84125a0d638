#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "platform/error.h"
#include "sdk/fabric/address.h"

namespace crowfly::fabric {

class DeviceFile;

// The message names the address, the cause and, where there is one, the remedy.
using platform::Error;

// The controller answers, but by its ANA state it does not serve the namespace now. Another path may.
class Standby : public Error {
 public:
  using Error::Error;
};

// Read from the target, never assumed.
struct Limits {
  uint64_t capacity_bytes = 0;
  uint32_t block_bytes = 0;         // Divides 4096.
  uint32_t max_transfer_bytes = 0;  // A multiple of 4096.
  uint32_t depth = 0;               // Commands that may be in flight.
  std::string advice;               // If not empty, what slows this queue down and the remedy. Worth logging once.
  bool can_deallocate = false;
};

// What a target says of itself when it is connected. One that exports several drives may speak of none of them.
struct Health {
  std::string model;
  std::string serial;
  // Empty unless it is of a kind that may acknowledge a Flush without doing one. Then the cause, "; ", and the remedy.
  std::string flush_risk;
  bool is_anonymous = false;  // It shows nothing that another head of the same namespace would not.
  // Only with ConnectOptions::reads_health, and from a target that has a real SMART log.
  std::optional<uint32_t> percent_worn;
  std::optional<uint64_t> media_errors;
};

// What a fence needs to know about a writer. Empty for `block`.
struct Controller {
  std::string host_nqn;
  uint16_t id = 0;
  std::string head;  // All that the target shows to tell it from another that serves the same namespace.
};

enum class Opcode { read, write, flush, deallocate };

struct Command {
  Opcode opcode = Opcode::read;
  uint64_t offset_bytes = 0;  // A multiple of block_bytes.
  // Whole blocks, from one to max_transfer_bytes, at any alignment in memory; empty for a flush or a deallocation. A
  // write only reads it, so it may be read-only memory.
  std::span<std::byte> data;
  void* tag = nullptr;
  // Whole blocks, under 4 GiB. What they then hold is undefined, so it is a write as far as fencing goes.
  uint32_t deallocated_bytes = 0;
};

enum class Outcome {
  done,
  failed,    // The target answered with an error. The command is over.
  no_space,  // As `failed`, because what backs a thin device is full.
  unknown,   // The queue broke first. A write may yet land.
  declined,  // The path went on standby, and the queue broke with that. The command is over.
};

struct Completion {
  void* tag = nullptr;
  Outcome outcome = Outcome::done;
  std::string cause;  // Empty when done.
};

// One controller with one I/O queue, or one open file. One thread at a time may use it, though not always the same
// thread. A queue never reconnects: once broken it stays so, because a writer is fenced by its controller.
//
// From the moment that a command's completion is returned, or the queue is destroyed, nothing touches its buffer.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual const Limits& limits() const = 0;
  virtual const Controller& controller() const = 0;
  virtual Health health() const { return {}; }
  // False while the target says, by ANA, that another path is better.
  virtual bool is_optimized() const { return true; }
  virtual bool went_on_standby() const { return false; }  // And breaks, or has broken, for that.
  // Null but for `block`. Any thread may read it.
  virtual std::shared_ptr<const DeviceFile> file() const { return nullptr; }

  // Requires fewer than limits().depth commands in flight. The command may not start until the next poll().
  // Every command gets exactly one completion, on a broken queue too.
  virtual void submit(const Command& command) = 0;

  // Sends, receives, keeps the controller alive and enforces timeouts, without blocking. Appends what has completed.
  // Call it after submitting, and whenever descriptor() is readable.
  virtual void poll(std::vector<Completion>& completions) = 0;

  // Sends the rest of every read with this tag to memory of the queue's own, so that nothing touches their buffers any
  // more. They complete as usual. False, with nothing changed, if the transport cannot.
  virtual bool divert_reads(void* /*tag*/) { return false; }

  // Readable (level-triggered) when poll() has work to do, timers included. The same for the queue's whole life.
  virtual int descriptor() const = 0;

  // Why the queue broke; empty while it is whole. The poll() that breaks it completes every command in flight.
  virtual const std::string& failure() const = 0;
};

struct ConnectOptions {
  std::string host_nqn;  // Empty for a random one.
  uint32_t depth = 32;   // Lowered to what the target allows.
  std::chrono::milliseconds connect_timeout{5'000};
  // A command that takes longer breaks the queue. Time in which the queue is not polled hardly counts. `block` has no
  // timeout, because a buffer cannot be taken back from a system call.
  std::chrono::milliseconds command_timeout{30'000};
  std::chrono::milliseconds keep_alive_timeout{30'000};
  std::stop_token stop;  // Ends the connecting; later, it breaks the queue at its next poll(). `block` ignores it.
  // Told of a new controller. The pointer expires when the queue breaks or is destroyed, before its connections close.
  std::function<void(const std::string& url, std::weak_ptr<const Controller>)> on_connect;
  // Told, from poll(), of each keep-alive that is answered: the controller was alive at some time after `sent_at`.
  std::function<void(const std::string& url, const Controller&, std::chrono::steady_clock::time_point sent_at)>
      on_keep_alive;
  bool reads_health = false;
};

// Blocks for at most about connect_timeout. Throws Error.
std::unique_ptr<Queue> connect(const Address& address, const ConnectOptions& options = {});

// Runs one command on an otherwise idle queue and waits for it, splitting it to fit max_transfer_bytes. Throws Error.
void run(Queue& queue, const Command& command);

}  // namespace crowfly::fabric
