#include "gateway/catalog/sqlite_database.h"

#include <pthread.h>

#include "gateway/catalog/haste.h"
#include "gateway/catalog/log_file.h"
#include "gateway/catalog/migrations.h"
#include "gateway/catalog/verify.h"
#include "gateway/error.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kReadsPerSnapshot = 16;
constexpr size_t kWritesPerSync = 512;

// A rollback that fails leaves the transaction open, so the next BEGIN fails too, and comes back here.
void abandon_transaction(sql::Sqlite& db) try {
  if (db.in_transaction()) db.run("ROLLBACK");
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

// Before SQLite reads the log, and drops what follows a damaged frame.
std::filesystem::path made_ready(const std::filesystem::path& file) {
  require_whole_log(file);
  make_log_durable(file);
  upgrade(file);
  return file;
}

}  // namespace

SqliteDatabase::SqliteDatabase(const std::filesystem::path& file, size_t reader_threads)
    : file_(file), writer_(made_ready(file), sql::Sqlite::Role::writer) {
  migrate(writer_);
  keep_room_for_the_log(file);
  for (size_t i = 0; i < reader_threads; ++i) readers_.emplace_back(file, sql::Sqlite::Role::reader);
  for (size_t i = 0; i < reader_threads && sql::Haste::prepare(); ++i) {
    idle_hasty_readers_.push_back(std::make_unique<sql::Sqlite>(file, sql::Sqlite::Role::hasty_reader));
  }
  for (sql::Sqlite& reader : readers_) {
    threads_.emplace_back([this, &reader] {
      pthread_setname_np(pthread_self(), "catalog-read");
      for (Jobs batch; !(batch = reads_.take(kReadsPerSnapshot)).empty();) run_reads(reader, batch);
    });
  }
  threads_.emplace_back([this] {
    pthread_setname_np(pthread_self(), "catalog-write");
    for (Jobs batch; !(batch = writes_.take(kWritesPerSync)).empty();) run_writes(writer_, batch);
  });
}

SqliteDatabase::~SqliteDatabase() {
  reads_.close();
  writes_.close();
  for (std::thread& thread : threads_) thread.join();
  // A failed sync may have dropped pages that an earlier checkpoint wrote, and that the next would not write again.
  // Only the log has them. The next start copies all of it.
  if (!may_checkpoint()) writer_.keep_log();
}

void SqliteDatabase::wait_for_writer() { const std::lock_guard lock(writing_); }

void SqliteDatabase::enqueue(std::unique_ptr<Job> job) { (job->only_reads() ? reads_ : writes_).push(std::move(job)); }

// On a new connection, which has no page in its cache.
void SqliteDatabase::read_at_length(const std::function<void(sql::Sqlite&)>& work) {
  ++long_reads_;
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> counted(&long_reads_,
                                                                               [](auto* count) { --*count; });
  sql::Sqlite db(file_, sql::Sqlite::Role::reader);
  work(db);
}

void SqliteDatabase::copy_to(const std::filesystem::path& file, const std::stop_token& stop) {
  read_at_length([&](sql::Sqlite& db) { db.copy_to(file, stop); });
}

void SqliteDatabase::verify(const std::stop_token& stop) {
  read_at_length([&](sql::Sqlite& db) {
    db.run("BEGIN");
    verify_file(db, stop);
  });
}

bool SqliteDatabase::try_in_haste(const std::function<void(sql::Connection&)>& work, std::exception_ptr& refusal) {
  std::unique_lock lock(hasty_mutex_);
  if (idle_hasty_readers_.empty()) return false;
  std::unique_ptr<sql::Sqlite> db = std::move(idle_hasty_readers_.back());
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

void SqliteDatabase::run_reads(sql::Sqlite& db, Jobs& batch) {
  for (const auto& job : batch) {
    try {
      if (!db.in_transaction()) db.run("BEGIN");
      job->run(db);
    } catch (const CatalogDamaged& found) {
      note_damage(found);
      job->fail(std::current_exception());
    } catch (...) {
      job->fail(std::current_exception());
    }
    job->deliver();
  }
  abandon_transaction(db);
}

void SqliteDatabase::run_writes(sql::Sqlite& db, Jobs& batch) {
  const std::lock_guard lock(writing_);
  const auto abandon_batch = [&] {
    if (db.failed_to_sync()) has_failed_to_sync_ = true;
    for (const auto& job : batch) job->fail(std::current_exception());
    db.memo().discard();
    abandon_transaction(db);
  };
  try {
    bool changes_access = false;
    db.run("BEGIN IMMEDIATE");
    for (const auto& job : batch) {
      changes_access |= job->kind == Job::Kind::access;
      db.memo().turn(job->kind == Job::Kind::routine);
      sql::Memo::Counts counts = db.memo().counts();
      db.run("SAVEPOINT job");
      try {
        if (const auto refusal = refusal_for(*job)) std::rethrow_exception(refusal);
        const int64_t rows = db.rows_ever_changed();
        job->run(db);
        if (has_failed_to_sync_ && db.rows_ever_changed() != rows) {
          throw Error(Code::internal_error, "The catalog's disk failed a sync; mend it, and restart the gateway.");
        }
      } catch (const CatalogDamaged&) {
        throw;
      } catch (...) {
        if (!db.in_transaction()) throw;  // SQLite rolled everything back, as it may when a disk fails or fills.
        job->fail(std::current_exception());
        db.run("ROLLBACK TO job");
        db.memo().rewind(std::move(counts));
      }
      db.run("RELEASE job");
    }
    db.memo().turn(false);
    if (changes_access) ++access_edges_;
    has_failed_to_sync_ ? db.run("ROLLBACK") : db.run("COMMIT");
  } catch (const CatalogDamaged& found) {
    note_damage(found);
    abandon_batch();
  } catch (...) {
    abandon_batch();
  }
  access_edges_ += access_edges_ % 2;
  for (const auto& job : batch) job->deliver();
  try {
    if (may_checkpoint()) db.checkpoint_if_due(/*may_wait_for_readers=*/long_reads_ == 0);
  } catch (const CatalogDamaged& found) {
    note_damage(found);
  }
  if (db.failed_to_sync()) has_failed_to_sync_ = true;
}

}  // namespace crowfly::gateway
