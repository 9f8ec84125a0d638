#include "sdk/cli/interrupt.h"

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <csignal>

namespace crowfly::cli {
namespace {

constexpr int kNudge = SIGURG;
constexpr std::chrono::milliseconds kNudgeInterval{20};

std::atomic<int> received = 0;
sem_t arrival;

// Without SA_RESTART, so that a wait on a pipe ends.
void handle(int number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(number, &action, nullptr);
}

void on_signal(int number) {
  if (received.exchange(number) != 0) {
    handle(number, SIG_DFL);
    raise(number);
  }
  sem_post(&arrival);
}

}  // namespace

Interrupt::Interrupt() {
  sem_init(&arrival, 0, 0);
  handle(kNudge, [](int) {});
  watcher_ = std::jthread([this, main_thread = pthread_self()](const std::stop_token& ended) {
    while (sem_wait(&arrival) != 0) continue;
    if (received != 0) stop_.request_stop();
    // The main thread may have begun to wait on a pipe just before the token was triggered.
    while (!ended.stop_requested()) {
      pthread_kill(main_thread, kNudge);
      std::this_thread::sleep_for(kNudgeInterval);
    }
  });
  handle(SIGINT, on_signal);
  handle(SIGTERM, on_signal);
  struct sigaction hang_up{};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) handle(SIGHUP, on_signal);
}

Interrupt::~Interrupt() {
  watcher_.request_stop();
  sem_post(&arrival);
}

int Interrupt::signal_number() { return received; }

}  // namespace crowfly::cli
