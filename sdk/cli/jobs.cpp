#include "sdk/cli/jobs.h"

#include <utility>

namespace crowfly::cli {

bool ends_all(const Error& error) {
  return error.kind() == ErrorKind::cancelled || error.kind() == ErrorKind::network ||
         error.kind() == ErrorKind::no_direct_path || error.code() == "NoSuchBucket" ||
         error.code() == "InvalidAccessKeyId" || error.code() == "SignatureDoesNotMatch";
}

Jobs::Jobs(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Jobs::add(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !next_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  next_ = std::move(task);
  changed_.notify_all();
}

void Jobs::finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return (!next_ || failure_) && running_ == 0; });
  if (failure_) std::rethrow_exception(failure_);
}

void Jobs::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return next_ && !failure_; }) && !stop.stop_requested()) {
    const std::function<void()> task = std::exchange(next_, nullptr);
    ++running_;
    changed_.notify_all();
    lock.unlock();
    std::exception_ptr failure;
    try {
      task();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!failure_) failure_ = std::move(failure);
    --running_;
    changed_.notify_all();
  }
}

}  // namespace crowfly::cli
