#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <stop_token>
#include <thread>
#include <vector>

#include "sdk/engine/channel.h"
#include "sdk/engine/dial.h"
#include "sdk/engine/fair_queue.h"
#include "sdk/engine/lateness.h"
#include "sdk/engine/window.h"

namespace crowfly::engine {

using Clock = std::chrono::steady_clock;

// Graces are counted in these ticks, so that time for which this process did not run is not held against a device.
inline constexpr std::chrono::milliseconds kStopCheckInterval{50};

// Where the checksums of a write's chunks go. They are computed just before the transport reads the same bytes.
struct Summing {
  void run() const;

  std::span<const std::byte> bytes;
  size_t chunk_bytes = 0;
  uint32_t* checksums = nullptr;
};

// A read, write or flush of any length, or one deallocation.
struct Io {
  // A read of the label that goes ahead of the line, to see how long the device takes. If that fails,
  // or it is not the device's any more, the controller is closed.
  static Io ping(Done done);

  fabric::Opcode opcode = fabric::Opcode::read;
  uint64_t offset_bytes = 0;
  std::span<std::byte> data;
  Done done;
  std::stop_token stop;
  bool fails_fast = false;  // A read with somewhere else to go, which does not wait for a device that is down or slow.
  Share share{};

  // For writes and flushes: the one controller that may carry it.
  std::shared_ptr<Channel> channel;
  // For writes.
  std::shared_ptr<void> storage;  // Owns `data`, where that is a copy.
  Summing summing;
  std::atomic<bool>* in_doubt = nullptr;  // Set if it may land after `done`.
  uint32_t deallocated_bytes = 0;
  bool is_ping = false;
  bool goes_first = false;  // As a ping does. It may lie in a label area.
};

// One worker's way to one device: it connects, reconnects, and feeds the queue. Only that worker's thread uses it.
class Link {
 public:
  using Opened = std::function<void(std::shared_ptr<Channel>, std::exception_ptr)>;

  Link(Worker& worker, const layout::ClusterId& cluster, protocol::Device device);
  ~Link();

  void retarget(const layout::ClusterId& cluster, const protocol::Device& device);
  void enqueue(Io io);
  void open_channel(Opened opened);
  void close_channel(const Channel& channel);
  void cancel_all();

  // Does whatever can be done without waiting.
  void advance();
  // Ends what has been stopped, as far as it can. The worker calls it at each tick, for as long as it is asked to.
  void check_stops();
  // Likewise, sends fail-fast reads elsewhere if the device has fallen behind.
  void check_lateness(const Patience& patience);
  // Whether a read that has a choice should go elsewhere. Asking keeps the answer fresh.
  bool is_avoided();
  Clock::duration longest_wait() const;  // Of what it is waiting for now.
  const Standing& standing() const { return standing_; }
  // It opened a controller of its own only to write, and has not written since `time`.
  bool could_share_since(Clock::time_point time) const {
    return is_closable() && connection_.could_share && last_opened_ <= time;
  }

  // Open, though no channel keeps it so.
  bool is_closable() const { return connection_.queue && channel_.expired(); }
  bool is_idle() const { return waiting_.empty() && active_.empty() && flushes_waiting_.empty() && !is_flushing_; }
  Clock::time_point last_used() const { return last_used_; }
  void disconnect(const std::string& cause);

 private:
  struct Entry {
    Io io;
    std::list<Entry>::iterator self;
    double start_tag = 0;
    size_t sent_bytes = 0;
    size_t commands_in_flight = 0;
    int interruptions = 0;
    std::exception_ptr error;
    int ticks_since_stop = 0;
    bool is_diverted = false;  // Its caller has been answered, and only its commands remain.
    // Of the commands in flight.
    size_t bytes_in_flight = 0;
    Clock::time_point sent_at{};
    uint32_t load = 1;
  };

  void add_waiting(Io io);
  void start_dialling();
  void dialled(Connection connection, const std::exception_ptr& error, uint64_t revision);
  bool leave_poor_path();
  void submit();
  void complete(const fabric::Completion& completion);
  void check_label(Entry& ping);
  void note_timing(Entry& entry);
  bool is_overdue(const Patience& patience, Clock::time_point now) const;
  bool give_up(Entry& entry);
  std::vector<Done> take_fail_fast();  // Of the reads that are waiting.
  void fail_waiting(const std::exception_ptr& error);
  void fail_openers(const std::exception_ptr& error);
  std::exception_ptr error(Fault fault, const std::string& cause) const;
  std::exception_ptr stopped() const { return error(Fault::cancelled, "cancelled"); }

  Worker& worker_;
  layout::ClusterId cluster_;
  protocol::Device device_;
  uint64_t revision_ = 0;  // Of the two above.

  Connection connection_;
  size_t breaks_ = 0;  // After each, the next of several like paths is tried first.
  std::weak_ptr<Channel> channel_;
  std::thread dialler_;
  Clock::time_point dialled_at_;
  Clock::time_point next_dial_;
  std::chrono::milliseconds backoff_{0};
  Clock::time_point patient_until_;  // Failed dials fail nothing before this.
  Clock::time_point settled_until_;  // It does not look for a better path before this.
  Clock::time_point last_used_;
  Clock::time_point last_opened_;  // A channel.
  std::exception_ptr down_;        // Why its queue broke or its last dial failed, until one succeeds.
  bool is_missed_ = false;         // A fail-fast read has avoided it since the last dial.

  std::vector<Opened> openers_;
  FairQueue fair_queue_;
  std::list<Entry> waiting_;  // In the order of their start tags.
  std::list<Entry> active_;   // Only the last can have bytes still to send.
  std::list<Entry> spare_;    // So that a command allocates nothing.
  // One Flush serves all who asked before it was sent.
  std::vector<Io> flushes_waiting_;
  std::vector<Io> flushing_;
  bool is_flushing_ = false;
  std::string ping_failure_;  // Set once the controller has led to no drive, or to another.
  int silent_ticks_ = 0;      // Since a command last completed.
  uint32_t commands_in_flight_ = 0;
  size_t bytes_in_flight_ = 0;
  std::vector<fabric::Completion> completions_;

  Window window_;
  Standing standing_;
  const std::exception_ptr slow_;
  bool was_overdue_ = false;
  bool is_probing_ = false;
};

}  // namespace crowfly::engine
