#pragma once

// Runs real threads one at a time, in an order that a seed decides, on a clock that moves only when they wait.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>

namespace crowfly::simulation {

using namespace std::chrono_literals;

using Time = std::chrono::nanoseconds;  // Since the simulation began.
inline constexpr Time kNever = Time::max();

uint64_t random_below(uint64_t limit);
inline bool one_in(uint64_t chances) { return random_below(chances) == 0; }
inline Time random_time(Time least, Time most) { return least + Time(random_below((most - least).count() + 1)); }
template <class Items>
auto& one_of(Items& items) {
  return items[random_below(std::size(items))];
}

// Threads that pause and die together. They share the address space with all others, so what a dead one held leaks.
struct Process {
  std::string name;
  uint8_t machine = 0;
  Time clock_offset{};  // Of its monotonic clocks.
  bool is_dead = false;
  Time paused_until{};
  Time disk_hangs_until{};
  Time disk_fails_until{};
  uint64_t bytes_still_readable = 0;  // At the start of each file, while the disk fails.
  bool fails_next_sync = false;
  bool has_failed_sync = false;
  std::set<int> descriptors;
};

struct Thread;

// Makes the caller the first simulated thread.
void begin(uint64_t seed);
// Whether the caller is a simulated thread. Calls from any other go to the real system.
bool is_simulated();
Time now();
Process& this_process();
// Of every choice so far. Two runs of one seed must agree on it.
uint64_t fingerprint();
uint64_t steps();

Process& start_process(std::string name, uint8_t machine, std::function<void()> body);
void stop_threads(Process& process);  // For good, wherever they are.
void pause(Process& process, Time time);
// Lets a process take so many more steps, or `most` time, and returns before it takes another.
void run_for_steps(Process& process, uint64_t count, Time most);
// Holds up only the thread that would take its next step.
void delay_next_step(Process& process, Time time);

// Until one of the keys is woken. False if the deadline came first.
bool wait(std::span<const void* const> keys, Time deadline = kNever);
inline bool wait(const void* key, Time deadline = kNever) { return wait(std::span(&key, 1), deadline); }
void wake_all(const void* key);
void wake_one(const void* key);
void sleep_for(Time time);
// Sometimes lets another thread run, unless this one holds a lock, which it would then be able to die with.
void maybe_yield();

// An action must not wait.
using Events = std::multimap<Time, std::function<void()>>;
Events::iterator at(Time time, std::function<void()> action);
void cancel(Events::iterator event);

// While one lives, the thread is not preempted and its sleeps take no time: it can look at others' state unseen.
class Instant {
 public:
  Instant();
  Instant(const Instant&) = delete;
  Instant& operator=(const Instant&) = delete;
  ~Instant();

  static bool is_current();
};

// For pthreads.
void count_locks(int change);
Thread& new_thread();
void enter(Thread& thread);  // On its real thread. Waits for its first turn.
void join(Thread& thread);

}  // namespace crowfly::simulation
