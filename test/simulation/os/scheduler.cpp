#include "test/simulation/os/scheduler.h"

#include <semaphore.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <optional>
#include <random>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace crowfly::simulation {

struct Thread {
  Process* process = nullptr;
  uint64_t number = 0;
  sem_t turn{};
  std::vector<const void*> waits_on;
  std::optional<Events::iterator> timeout;
  bool was_woken = false;
  bool has_ended = false;
  Time delayed_until{};
  int locks = 0;
  int instants = 0;
};

namespace {

constexpr Time kStep = 2us;

// A thread that is to go next, once a process has taken some steps.
struct Ambush {
  Process* process = nullptr;
  uint64_t steps_left = 0;
  Thread* thread = nullptr;
};

struct Scheduler {
  std::mt19937_64 random;
  Time now{};
  uint64_t steps = 0;
  uint64_t fingerprint = 0;
  std::deque<Process> processes;
  std::deque<Thread> threads;
  std::vector<Thread*> ready;
  std::unordered_map<const void*, std::vector<Thread*>> waiting;
  Events events;
  Ambush ambush;
  std::map<Process*, Time> delays;
};

Scheduler* all = nullptr;  // Never destroyed, since dead threads stay parked in it.
thread_local Thread* self = nullptr;

void stop_waiting(Thread& thread) {
  for (const void* key : thread.waits_on) {
    const auto found = all->waiting.find(key);
    if (found == all->waiting.end()) continue;
    std::erase(found->second, &thread);
    if (found->second.empty()) all->waiting.erase(found);
  }
  thread.waits_on.clear();
  if (thread.timeout) cancel(*std::exchange(thread.timeout, std::nullopt));
}

void wake(Thread& thread) {
  stop_waiting(thread);
  thread.was_woken = true;
  all->ready.push_back(&thread);
}

void run_due_events() {
  while (!all->events.empty() && all->events.begin()->first <= all->now) {
    all->events.extract(all->events.begin()).mapped()();
  }
}

Thread& choose_next() {
  for (all->now += kStep;;) {
    run_due_events();
    if (all->ready.empty()) {
      if (all->events.empty()) {
        std::fputs("every thread waits for another\n", stderr);
        std::abort();
      }
      all->now = all->events.begin()->first;
      continue;
    }
    std::swap(one_of(all->ready), all->ready.back());
    Thread* thread = all->ready.back();
    all->ready.pop_back();
    Process* process = thread->process;
    if (process->is_dead) continue;
    if (const auto delay = all->delays.extract(process)) thread->delayed_until = all->now + delay.mapped();
    if (const Time held_until = std::max(process->paused_until, thread->delayed_until); held_until > all->now) {
      at(held_until, [thread] { all->ready.push_back(thread); });
      continue;
    }
    if (all->ambush.process != process || all->ambush.steps_left-- > 0) return *thread;
    all->ready.push_back(thread);
    thread = std::exchange(all->ambush, {}).thread;
    stop_waiting(*thread);
    std::erase(all->ready, thread);
    return *thread;
  }
}

void await_turn(Thread& thread) {
  while (sem_wait(&thread.turn) != 0) continue;
}

void pass_turn() {
  const int code = errno;
  Thread& current = *self;
  Thread& next = choose_next();
  ++all->steps;
  all->fingerprint = (all->fingerprint ^ (next.number << 40) ^ all->now.count()) * 0x100000001B3;
  if (&next != &current) {
    const bool has_ended = current.has_ended;
    sem_post(&next.turn);
    if (!has_ended) await_turn(current);
  }
  errno = code;
}

// Made first, so that the thread's other thread_locals are destroyed while it still has its turn.
struct Ending {
  ~Ending() {  // NOLINT(bugprone-exception-escape): it can only run out of memory
    self->has_ended = true;
    wake_all(self);
    pass_turn();
    self = nullptr;
  }
};

}  // namespace

uint64_t random_below(uint64_t limit) { return all->random() % limit; }

void begin(uint64_t seed) {
  all = new Scheduler{std::mt19937_64(seed)};
  Thread& first = all->threads.emplace_back(Thread{&all->processes.emplace_back(Process{"main"})});
  sem_init(&first.turn, 0, 0);
  self = &first;
}

bool is_simulated() { return self != nullptr; }
Time now() { return all->now; }
Process& this_process() { return *self->process; }
uint64_t fingerprint() { return all->fingerprint; }
uint64_t steps() { return all->steps; }

Process& start_process(std::string name, uint8_t machine, std::function<void()> body) {
  Process& process = all->processes.emplace_back(Process{std::move(name), machine, random_time(1h, 1000h)});
  Process* parent = std::exchange(self->process, &process);
  std::thread(std::move(body)).detach();
  self->process = parent;
  return process;
}

void stop_threads(Process& process) {
  process.is_dead = true;
  for (Thread& thread : all->threads) {
    if (thread.process == &process) stop_waiting(thread);
  }
}

void pause(Process& process, Time time) { process.paused_until = std::max(process.paused_until, now() + time); }

void run_for_steps(Process& process, uint64_t count, Time most) {
  all->ambush = {&process, count, self};
  sleep_for(most);
  all->ambush = {};
}

void delay_next_step(Process& process, Time time) { all->delays[&process] = time; }

bool wait(std::span<const void* const> keys, Time deadline) {
  self->was_woken = false;
  self->waits_on.assign(keys.begin(), keys.end());
  for (const void* key : keys) all->waiting[key].push_back(self);
  if (deadline != kNever) {
    self->timeout = at(deadline, [thread = self] {
      thread->timeout.reset();
      stop_waiting(*thread);
      all->ready.push_back(thread);
    });
  }
  pass_turn();
  return self->was_woken;
}

void wake_all(const void* key) {
  for (auto found = all->waiting.find(key); found != all->waiting.end(); found = all->waiting.find(key)) {
    wake(*found->second.front());
  }
}

void wake_one(const void* key) {
  if (const auto found = all->waiting.find(key); found != all->waiting.end()) wake(*one_of(found->second));
}

void sleep_for(Time time) {
  if (!Instant::is_current()) wait(std::span<const void* const>(), now() + time);
}

void maybe_yield() {
  if (self->locks > 0 || Instant::is_current() || !one_in(8)) return;
  all->ready.push_back(self);
  pass_turn();
}

Events::iterator at(Time time, std::function<void()> action) { return all->events.emplace(time, std::move(action)); }
void cancel(Events::iterator event) { all->events.erase(event); }

Instant::Instant() { ++self->instants; }
Instant::~Instant() { --self->instants; }
bool Instant::is_current() { return self->instants > 0; }

void count_locks(int change) { self->locks += change; }

Thread& new_thread() {
  Thread& thread = all->threads.emplace_back(Thread{self->process, all->threads.size()});
  sem_init(&thread.turn, 0, 0);
  all->ready.push_back(&thread);
  return thread;
}

void enter(Thread& thread) {
  await_turn(thread);
  self = &thread;
  thread_local const Ending ending;
}

void join(Thread& thread) {
  if (!thread.has_ended) wait(&thread);
}

}  // namespace crowfly::simulation
