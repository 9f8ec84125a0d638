#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <type_traits>
#include <vector>

#include "gateway/catalog/connection.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

// One of the catalog's operations, on its way through a Database.
struct Job {
  enum class Kind {
    read,
    glance,  // A read that can rehearse its queries.
    write,
    routine,     // A write that keeps the rules of sql::Memo.
    access,      // A write that changes what gateways remember.
    membership,  // A write that even an expelled gateway may make.
  };

  explicit Job(Kind given) : kind(given) {}
  virtual ~Job() = default;

  bool only_reads() const { return kind == Kind::read || kind == Kind::glance; }

  virtual void rehearse(sql::Connection& connection) = 0;
  virtual void run(sql::Connection& connection) = 0;  // On PostgreSQL it may be undone, and run again.
  virtual void fail(std::exception_ptr error) = 0;
  virtual void deliver() = 0;

  const Kind kind;
};

using Jobs = std::vector<std::unique_ptr<Job>>;

template <class Work, class Rehearsal, class Value>
class JobOf final : public Job {
 public:
  JobOf(Kind given, Work work, Rehearsal rehearsal, const Future<Value>& future)
      : Job(given), work_(std::move(work)), rehearsal_(std::move(rehearsal)), promise_(future.promise()) {}

  void rehearse(sql::Connection& connection) override { rehearsal_(connection); }

  void run(sql::Connection& connection) override {
    fail(nullptr);
    if constexpr (!std::is_invocable_v<const Work&, sql::Connection&>) {
      if (connection.is_postgres()) return run_with(Work(work_), connection);  // It changes what it has captured.
    }
    run_with(work_, connection);
  }

  void fail(std::exception_ptr error) override { promise_.outcome().fail(std::move(error)); }
  void deliver() override { promise_.deliver(); }

 private:
  void run_with(auto&& work, sql::Connection& connection) {
    if constexpr (std::is_void_v<Value>) {
      work(connection);
    } else {
      promise_.outcome().return_value(work(connection));
    }
  }

  Work work_;
  Rehearsal rehearsal_;
  typename Future<Value>::Promise promise_;
};

// It is as long as there are callers waiting.
class JobQueue {
 public:
  void push(std::unique_ptr<Job> job);
  Jobs take(size_t most);  // Waits. Empty once closed and drained.
  Jobs take_waiting();
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<std::unique_ptr<Job>> jobs_;
  bool closed_ = false;
};

}  // namespace crowfly::gateway
