#include "sdk/python/native/blocking.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "sdk/python/native/bindings.h"

namespace crowfly::python {
namespace {

constexpr std::chrono::milliseconds kSignalInterval{50};
constexpr std::chrono::seconds kExitPatience{3};

// Works for the main thread, which Python needs for its signal handlers. Never destroyed.
class Runner {
 public:
  Runner() {
    std::thread([this] { serve(); }).detach();
  }

  void start(const std::function<void()>& work) {
    {
      const std::lock_guard lock(mutex_);
      work_ = &work;
    }
    changed_.notify_one();
  }

  bool ends_within(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [this] { return work_ == nullptr; });
  }

 private:
  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "crowfly-call");
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return work_ != nullptr; });
      lock.unlock();
      (*work_)();
      lock.lock();
      work_ = nullptr;
      lock.unlock();
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* work_ = nullptr;
};

// Never destroyed, since daemon threads outlive static objects. A fork's child starts another.
struct Process {
  unsigned generation = 0;
  std::stop_source exiting;
  std::atomic<unsigned> calls = 0;
  std::vector<Runner*> idle_runners;  // The main thread's. A signal handler's calls need a second.
};

Process* process = new Process;
thread_local std::stop_token thread_stop;

bool is_main_thread() {
  thread_local std::optional<std::pair<unsigned, bool>> known;
  if (!known || known->first != process->generation) known.emplace(process->generation, gettid() == getpid());
  return known->second;
}

// Once the interpreter is ending, Python kills a daemon thread here by unwinding it, which C++ would turn into an
// abort.
void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    for (;;) pause();
  }
}

void run_beside_signals(std::stop_source& stop, const std::function<void()>& work) {
  if (process->idle_runners.empty()) process->idle_runners.push_back(new Runner);
  Runner* runner = process->idle_runners.back();
  process->idle_runners.pop_back();
  runner->start(work);
  bool interrupted = false;
  for (bool ended = false; !ended;) {
    run_without_gil([&] {
      if (interrupted) stop.request_stop();
      ended = runner->ends_within(kSignalInterval);
    });
    if (!ended && !interrupted) interrupted = PyErr_CheckSignals() != 0;
  }
  process->idle_runners.push_back(runner);
  if (interrupted) throw nb::python_error();
}

void stop_all_calls() {
  process->exiting.request_stop();
  const auto deadline = std::chrono::steady_clock::now() + kExitPatience;
  while (process->calls > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace

void run_without_gil(const std::function<void()>& work) noexcept {
  PyThreadState* state = PyEval_SaveThread();
  ++process->calls;
  work();
  --process->calls;
  take_gil(state);
}

void run_blocking(std::stop_source stop, const std::function<void()>& work) {
  std::exception_ptr failure;
  const std::function<void()> guarded = [&, cancelled = thread_stop] {
    const auto pass_on = [&stop] { stop.request_stop(); };
    const std::stop_callback on_cancel(cancelled, pass_on);
    const std::stop_callback on_exit(exit_token(), pass_on);
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
  };
  is_main_thread() ? run_beside_signals(stop, guarded) : run_without_gil(guarded);
  if (failure) std::rethrow_exception(failure);
}

std::stop_token exit_token() { return process->exiting.get_token(); }

unsigned process_generation() { return process->generation; }

void throw_inherited() { throw nb::value_error("this was opened before a fork, and only the parent may use it"); }

void bind_blocking(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { process = new Process{process->generation + 1}; });
  Py_AtExit(stop_all_calls);

  nb::class_<std::stop_source>(module, "Stop").def(nb::init<>()).def("request", [](std::stop_source& stop) {
    stop.request_stop();
  });
  module.def(
      "set_stop", [](const std::stop_source* stop) { thread_stop = stop ? stop->get_token() : std::stop_token(); },
      nb::arg("stop").none());
}

}  // namespace crowfly::python
