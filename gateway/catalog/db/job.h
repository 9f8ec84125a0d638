#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "gateway/catalog/db/transaction.h"
#include "platform/async/future.h"

namespace crowfly::gateway {

// One of the catalog's operations, on its way through a Database.
struct Job {
  enum class Kind {
    read,
    write,
    access,      // A write that changes what gateways cache.
    membership,  // A write that even an expelled gateway may make.
    takeover,    // Likewise, and a takeover comes before it.
  };

  // Which writes go on when the journal is short of room.
  enum class Priority {
    usual,
    deletion,  // Once it has waited for a snapshot in vain, since that may need its space.
    snapshot,
    ahead,  // Even when the journal cannot be written.
  };

  Job(Kind its_kind, bool has_prefetch) : kind(its_kind), is_batched(has_prefetch) {}
  virtual ~Job() = default;

  bool only_reads() const { return kind == Kind::read; }
  bool needs_membership() const { return kind != Kind::membership && kind != Kind::takeover; }

  virtual size_t keys() const = 0;  // How many objects it is about.
  virtual void prefetch(sql::Transaction& db) = 0;
  virtual void run(sql::Transaction& db) = 0;  // Again, if its transaction is lost.
  virtual void fail(std::exception_ptr error) = 0;
  virtual void deliver() = 0;

  const Kind kind;
  const bool is_batched;
  Priority priority = Priority::ahead;
  int holds = 0;
  std::optional<std::chrono::steady_clock::time_point> waits_until;  // For a snapshot.
  // Database::replays() when its change last went to the journal, and was not committed. A later replay may make it.
  std::optional<uint64_t> replays_at_append;
};

using Jobs = std::vector<std::unique_ptr<Job>>;
using JobBatch = std::span<const std::unique_ptr<Job>>;

template <class Work, class Value>
class JobOf final : public Job {
 public:
  static constexpr bool kIsBatched = requires(Work work, sql::Transaction& db) { work.prefetch(db); };

  JobOf(Kind its_kind, Work work, const Future<Value>& future)
      : Job(its_kind, kIsBatched), work_(std::move(work)), promise_(future.promise()) {}

  size_t keys() const override {
    if constexpr (requires { work_.keys(); }) return work_.keys();
    return 1;
  }

  void prefetch(sql::Transaction& db) override {
    if constexpr (kIsBatched) work_.prefetch(db);
  }

  void run(sql::Transaction& db) override {
    fail(nullptr);
    if constexpr (std::is_void_v<Value>) {
      work_(db);
    } else {
      promise_.outcome().return_value(work_(db));
    }
  }

  void fail(std::exception_ptr error) override { promise_.outcome().fail(std::move(error)); }
  void deliver() override { promise_.deliver(); }

 private:
  const Work work_;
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
