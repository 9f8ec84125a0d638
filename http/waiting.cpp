#include "http/waiting.h"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "http/network_context.h"

namespace crowfly::http {
namespace {

// One wait on Asio, which never completes inside the call that starts it.
struct AsioWait {
  auto completion() {
    return [this](const boost::system::error_code& error) {
      was_cancelled = error == boost::asio::error::operation_aborted;
      waiter.resume();
    };
  }

  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> handle) { waiter = handle; }
  void await_resume() const {}

  std::coroutine_handle<> waiter;
  bool was_cancelled = false;
};

}  // namespace

class Readiness::Watched {
 public:
  using Descriptor = boost::asio::posix::stream_descriptor;

  explicit Watched(int descriptor) : descriptor_(network_context(), descriptor) {}
  ~Watched() { descriptor_.release(); }  // NOLINT(bugprone-exception-escape): it only leaves the poll set

  Task<bool> wait(Descriptor::wait_type what, std::chrono::milliseconds longest) {
    // The timer's callback may already be queued when the wait ends.
    const auto cancel = std::make_shared<boost::asio::cancellation_signal>();
    boost::asio::steady_timer timer(descriptor_.get_executor(), longest);
    timer.async_wait([weak = std::weak_ptr(cancel)](const boost::system::error_code&) {
      if (const auto signal = weak.lock()) signal->emit(boost::asio::cancellation_type::total);
    });
    AsioWait ready;
    descriptor_.async_wait(what, boost::asio::bind_cancellation_slot(cancel->slot(), ready.completion()));
    co_await ready;
    co_return !ready.was_cancelled;
  }

 private:
  Descriptor descriptor_;
};

Readiness::Readiness(int descriptor) : watched_(std::make_unique<Watched>(descriptor)) {}
Readiness::~Readiness() = default;

Task<bool> Readiness::readable(std::chrono::milliseconds longest) {
  return watched_->wait(Watched::Descriptor::wait_read, longest);
}

Task<bool> Readiness::writable(std::chrono::milliseconds longest) {
  return watched_->wait(Watched::Descriptor::wait_write, longest);
}

Task<> pause(std::chrono::milliseconds duration) {
  boost::asio::steady_timer timer(network_context(), duration);
  AsioWait elapsed;
  timer.async_wait(elapsed.completion());
  co_await elapsed;
}

}  // namespace crowfly::http
