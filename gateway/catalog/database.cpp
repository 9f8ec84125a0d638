#include "gateway/catalog/database.h"

#include <pthread.h>

#include "gateway/catalog/haste.h"
#include "gateway/catalog/log_file.h"
#include "gateway/catalog/migrations.h"
#include "gateway/error.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kReadsPerSnapshot = 16;
constexpr size_t kWritesPerCommit = 512;

// A rollback that fails leaves the transaction open, so the next BEGIN fails too, and comes back here.
void abandon_transaction(sql::Connection& db) try {
  if (db.in_transaction()) db.run("ROLLBACK");
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

Database::Database(const std::filesystem::path& file, size_t reader_threads)
    : file_(file), writer_(file, sql::Connection::Role::writer) {
  make_log_durable(file);
  migrate(writer_, file);
  keep_room_for_the_log(file);
  for (size_t i = 0; i < reader_threads; ++i) readers_.emplace_back(file, sql::Connection::Role::reader);
  for (size_t i = 0; i < reader_threads && sql::Haste::prepare(); ++i) {
    idle_hasty_readers_.push_back(std::make_unique<sql::Connection>(file, sql::Connection::Role::hasty_reader));
  }
  for (sql::Connection& reader : readers_) {
    threads_.emplace_back([this, &reader] {
      pthread_setname_np(pthread_self(), "catalog-read");
      for (Batch batch; !(batch = reads_.take(kReadsPerSnapshot)).empty();) run_reads(reader, batch);
    });
  }
  threads_.emplace_back([this] {
    pthread_setname_np(pthread_self(), "catalog-write");
    for (Batch batch; !(batch = writes_.take(kWritesPerCommit)).empty();) run_writes(writer_, batch);
  });
}

Database::~Database() {
  reads_.close();
  writes_.close();
  for (std::thread& thread : threads_) thread.join();
}

void Database::copy_to(const std::filesystem::path& file, const std::stop_token& stop) {
  ++copies_under_way_;
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counted(&copies_under_way_,
                                                                               [](auto* count) { --*count; });
  sql::Connection(file_, sql::Connection::Role::reader).copy_to(file, stop);
}

bool Database::try_in_haste(const std::function<void(sql::Connection&)>& work, std::exception_ptr& refusal) {
  std::unique_lock lock(hasty_mutex_);
  if (idle_hasty_readers_.empty()) return false;
  std::unique_ptr<sql::Connection> db = std::move(idle_hasty_readers_.back());
  idle_hasty_readers_.pop_back();
  lock.unlock();

  bool is_settled = false;
  const sql::Haste haste;
  try {
    db->run("BEGIN");
    work(*db);
    is_settled = true;
  } catch (const Error& error) {
    is_settled = error.code() != Code::internal_error;
    refusal = std::current_exception();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a reader's thread will meet it again.
  }
  abandon_transaction(*db);
  lock.lock();
  idle_hasty_readers_.push_back(std::move(db));
  return is_settled;
}

void Database::run_reads(sql::Connection& db, Batch& batch) {
  for (const auto& job : batch) {
    try {
      if (!db.in_transaction()) db.run("BEGIN");
      job->run(db);
    } catch (...) {
      job->fail(std::current_exception());
    }
    job->deliver();
  }
  abandon_transaction(db);
}

void Database::run_writes(sql::Connection& db, Batch& batch) {
  try {
    db.run("BEGIN IMMEDIATE");
    for (const auto& job : batch) {
      db.run("SAVEPOINT job");
      try {
        const int64_t rows = db.rows_ever_changed();
        job->run(db);
        if (has_failed_to_sync_ && db.rows_ever_changed() != rows) {
          throw Error(Code::internal_error, "The catalog's disk failed a sync; mend it, and restart the gateway.");
        }
      } catch (...) {
        if (!db.in_transaction()) throw;  // SQLite rolled everything back, as it may when a disk fails or fills.
        job->fail(std::current_exception());
        db.run("ROLLBACK TO job");
      }
      db.run("RELEASE job");
    }
    ++commit_edges_;
    if (std::exchange(changes_access_, false)) ++access_edges_;
    has_failed_to_sync_ ? db.run("ROLLBACK") : db.run("COMMIT");
  } catch (...) {
    if (db.failed_to_sync()) has_failed_to_sync_ = true;
    for (const auto& job : batch) job->fail(std::current_exception());
    abandon_transaction(db);
  }
  commit_edges_ += commit_edges_ % 2;
  access_edges_ += access_edges_ % 2;
  for (const auto& job : batch) job->deliver();
  db.checkpoint_if_due(/*may_wait_for_readers=*/copies_under_way_ == 0);
  if (db.failed_to_sync()) has_failed_to_sync_ = true;
}

void Database::Queue::push(std::unique_ptr<Job> job) {
  std::unique_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  const bool was_empty = jobs_.size() == 1;
  lock.unlock();
  if (was_empty) pushed_.notify_one();
}

Database::Batch Database::Queue::take(size_t most) {
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [this] { return closed_ || !jobs_.empty(); });
  Batch batch;
  for (; !jobs_.empty() && batch.size() < most; jobs_.pop_front()) batch.push_back(std::move(jobs_.front()));
  if (!jobs_.empty()) pushed_.notify_one();
  return batch;
}

void Database::Queue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  pushed_.notify_all();
}

}  // namespace crowfly::gateway
