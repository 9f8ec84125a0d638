#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <type_traits>
#include <vector>

#include "gateway/async/future.h"
#include "gateway/catalog/sqlite.h"

namespace crowfly::gateway {

// Runs functions of a sql::Connection& on threads of its own. One thread does every write and checkpoint, and commits
// all that queued up during the last sync together. The queues are as long as there are callers waiting.
class Database {
 public:
  Database(const std::filesystem::path& file, size_t reader_threads);
  ~Database();

  // Sees one snapshot, taken after this call.
  template <class Work>
  auto read(Work work) {
    return submit(reads_, std::move(work));
  }

  // The same for a few rows, but done at once on the calling thread if that needs no wait for the disk or a lock. So it
  // may be run twice. A change of thread costs more than a lookup does.
  template <class Work, class Value = std::invoke_result_t<Work&, sql::Connection&>>
  Future<Value> look_up(Work work) {
    Future<Value> future;
    const auto attempt = [&](sql::Connection& connection) { future.settle().return_value(work(connection)); };
    std::exception_ptr refusal;
    if (!try_in_haste(std::ref(attempt), refusal)) return read(std::move(work));
    if (refusal) future.settle().fail(std::move(refusal));
    return future;
  }

  // Is undone if it throws.
  template <class Work>
  auto write(Work work) {
    return submit(writes_, std::move(work));
  }

  // The same, for a change to who may do what.
  template <class Work>
  auto write_access(Work work) {
    return write([this, work = std::move(work)](sql::Connection& db) mutable {
      changes_access_ = true;
      db.run("UPDATE cluster SET amendments = amendments + 1");
      return work(db);
    });
  }

  // As era(), for those changes alone.
  std::optional<uint64_t> access_era() const {
    const uint64_t edges = access_edges_;
    return edges % 2 == 0 ? std::optional(edges) : std::nullopt;
  }

  // Two snapshots are alike if both were taken between two calls that gave the same number. Nothing during a commit,
  // which some readers may see and others not.
  std::optional<uint64_t> era() const {
    const uint64_t edges = commit_edges_;
    return edges % 2 == 0 ? std::optional(edges) : std::nullopt;
  }

  // Blocks, and holds up no other work.
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop);

  // What the disk holds is then unknown, and nothing may be built on it.
  bool has_failed_to_sync() const { return has_failed_to_sync_; }

 private:
  struct Job {
    virtual ~Job() = default;
    virtual void run(sql::Connection& connection) = 0;
    virtual void fail(std::exception_ptr error) = 0;
    virtual void deliver() = 0;
  };
  using Batch = std::vector<std::unique_ptr<Job>>;

  template <class Work, class Value>
  struct JobOf : Job {
    JobOf(Work given, const Future<Value>& future) : work(std::move(given)), promise(future.promise()) {}
    void run(sql::Connection& connection) override {
      if constexpr (std::is_void_v<Value>) {
        work(connection);
      } else {
        promise.outcome().return_value(work(connection));
      }
    }
    void fail(std::exception_ptr error) override { promise.outcome().fail(std::move(error)); }
    void deliver() override { promise.deliver(); }

    Work work;
    typename Future<Value>::Promise promise;
  };

  class Queue {
   public:
    void push(std::unique_ptr<Job> job);
    Batch take(size_t most);  // Waits. Empty once closed and drained.
    void close();

   private:
    std::mutex mutex_;
    std::condition_variable pushed_;
    std::deque<std::unique_ptr<Job>> jobs_;
    bool closed_ = false;
  };

  template <class Work, class Value = std::invoke_result_t<Work&, sql::Connection&>>
  static Future<Value> submit(Queue& queue, Work work) {
    Future<Value> future;
    queue.push(std::make_unique<JobOf<Work, Value>>(std::move(work), future));
    return future;
  }

  bool try_in_haste(const std::function<void(sql::Connection&)>& work, std::exception_ptr& refusal);
  static void run_reads(sql::Connection& connection, Batch& batch);
  void run_writes(sql::Connection& connection, Batch& batch);

  const std::filesystem::path file_;
  std::atomic<int> copies_under_way_ = 0;
  std::atomic<bool> has_failed_to_sync_ = false;
  std::atomic<uint64_t> commit_edges_ = 0;  // Rises as each begins, and as it ends.
  std::atomic<uint64_t> access_edges_ = 0;
  bool changes_access_ = false;  // Of the transaction that is open.
  sql::Connection writer_;       // Closed last, since only it may checkpoint.
  std::deque<sql::Connection> readers_;
  std::mutex hasty_mutex_;
  std::vector<std::unique_ptr<sql::Connection>> idle_hasty_readers_;
  Queue reads_;
  Queue writes_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::gateway
