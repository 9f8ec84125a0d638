#include "gateway/catalog/db/sqlite/sqlite_database.h"

#include <pthread.h>

#include <algorithm>

#include "gateway/catalog/db/sqlite/log_file.h"
#include "gateway/catalog/db/sqlite/migrations.h"
#include "gateway/catalog/db/sqlite/nonblocking_reads.h"
#include "gateway/error.h"

namespace crowfly::gateway {
namespace {

constexpr size_t kReadsPerSnapshot = 16;
constexpr size_t kWritesPerSync = 512;

// Before SQLite reads the log, and drops what follows a damaged frame.
std::filesystem::path made_ready(const std::filesystem::path& file) {
  require_whole_log(file);
  make_log_durable(file);
  upgrade(file);
  return file;
}

}  // namespace

SqliteDatabase::SqliteDatabase(const std::filesystem::path& file, size_t reader_threads, Recorder recorder)
    : Database(recorder),
      file_(file),
      may_lack_commits_(is_marked_unsynced(file)),
      writer_(made_ready(file), sql::Sqlite::Role::writer) {
  migrate(writer_);
  keep_room_for_the_log(file);
  for (size_t i = 0; i < reader_threads; ++i) readers_.emplace_back(file, sql::Sqlite::Role::reader);
  for (size_t i = 0; i < reader_threads && sql::NonBlockingReads::prepare(); ++i) {
    idle_readers_.push_back(std::make_unique<sql::Sqlite>(file, sql::Sqlite::Role::nonblocking_reader));
  }
  for (sql::Sqlite& reader : readers_) {
    threads_.emplace_back([this, &reader] {
      pthread_setname_np(pthread_self(), "catalog-read");
      for (Jobs batch; !(batch = reads_.take(kReadsPerSnapshot)).empty();) run_reads(reader, batch);
    });
  }
  threads_.emplace_back([this] {
    pthread_setname_np(pthread_self(), "catalog-write");
    for (Jobs batch; !(batch = writes_.take(kWritesPerSync)).empty();) write_batch(batch);
  });
}

SqliteDatabase::~SqliteDatabase() {
  reads_.close();
  writes_.close();
  for (std::thread& thread : threads_) thread.join();
  // A failed sync may have dropped pages that an earlier checkpoint wrote, and that the next would not write again.
  // Only the log has them. The next start copies all of it.
  if (!may_checkpoint()) {
    writer_.keep_log();
  } else if (!may_lack_commits_ && is_marked_unsynced(file_) && writer_.sync_log()) {
    unmark_unsynced(file_);
  }
}

std::optional<uint64_t> SqliteDatabase::access_version() const {
  const uint64_t edges = access_edges_;
  return edges % 2 == 0 ? std::optional(edges) : std::nullopt;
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
  // A snapshot lets go of the journal's logs, so a power cut must not take the catalog back to before it.
  if (const std::lock_guard lock(writing_); syncs_by_hand_) sync_log();
  read_at_length([&](sql::Sqlite& db) { db.copy_to(file, stop); });
}

void SqliteDatabase::verify(const std::stop_token& stop, const std::function<void(sql::Transaction&)>& more) {
  read_at_length([&](sql::Sqlite& connection) {
    connection.begin_reading();
    sql::Transaction db(connection);
    if (const std::string fault = connection.find_corruption(stop); !fault.empty()) throw db.damage(fault);
    more(db);
  });
}

bool SqliteDatabase::try_without_waiting(const std::function<void(sql::Transaction&)>& work,
                                         std::exception_ptr& refusal) {
  std::unique_lock lock(idle_mutex_);
  if (idle_readers_.empty()) return false;
  std::unique_ptr<sql::Sqlite> db = std::move(idle_readers_.back());
  idle_readers_.pop_back();
  lock.unlock();

  bool is_settled = false;
  const sql::NonBlockingReads nonblocking;
  try {
    db->begin_reading();
    sql::Transaction transaction(*db, sql::Transaction::Mode::brief_read);
    work(transaction);
    is_settled = true;
  } catch (const Error& error) {
    is_settled = error.code() != Code::internal_error;
    refusal = std::current_exception();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a reader's thread will meet it again.
  }
  db->abandon();
  lock.lock();
  idle_readers_.push_back(std::move(db));
  return is_settled;
}

void SqliteDatabase::run_reads(sql::Sqlite& connection, Jobs& batch) {
  for (const auto& job : batch) {
    try {
      connection.begin_reading();
      sql::Transaction db(connection);
      job->run(db);
    } catch (const CatalogDamaged& found) {
      note_damage(found);
      job->fail(std::current_exception());
    } catch (...) {
      job->fail(std::current_exception());
    }
    job->deliver();
  }
  connection.abandon();
}

void SqliteDatabase::sync_log() {
  if (!has_failed_to_sync_ && writer_.sync_log()) return;
  has_failed_to_sync_ = true;
  throw Error(Code::internal_error, "The catalog's disk failed a sync; mend it, and restart the gateway.");
}

void SqliteDatabase::run_takeover() {
  writer_.begin_writing();
  // Replaying touches pages all over the file.
  writer_.run_script("PRAGMA cache_size = -262144");
  TakenOver taken;
  try {
    taken = take_over(writer_, {may_lack_commits_});
  } catch (const Error&) {
    if (!writer_.broke_a_constraint()) throw;
    throw CatalogDamaged(CatalogDamaged::Place::file, "it has rows that the journal's records contradict");
  }
  access_edges_ |= 1;
  writer_.commit();
  if (!writer_.sync_log()) has_failed_to_sync_ = true;
  writer_.run_script("PRAGMA cache_size = -8192; PRAGMA shrink_memory");
  may_lack_commits_ = false;
  if (taken.has_rolled_back) note_replay();
}

void SqliteDatabase::commit(JobBatch batch) try {
  if (std::ranges::any_of(batch, [](const auto& job) { return job->kind == Job::Kind::takeover; })) run_takeover();
  if (journalling() == Journalling::before_commit && !syncs_by_hand_) {
    mark_unsynced(file_);
    writer_.run_script("PRAGMA synchronous = NORMAL");
    syncs_by_hand_ = true;
  }
  writer_.begin_writing();
  sql::Transaction db(writer_, sql::Transaction::Mode::write);
  if (is_displaced(db)) halt_as_displaced();
  const Recorded recorded = run_writes(db, batch, /*may_append=*/true, [&](Job& job) {
    if (const auto refusal = refusal_for(job)) std::rethrow_exception(refusal);
    job.run(db);
    if (has_failed_to_sync_ && db.has_operation_written()) {
      throw Error(Code::internal_error, "The catalog's disk failed a sync; mend it, and restart the gateway.");
    }
  });
  if (has_failed_to_sync_) return writer_.abandon();
  const bool is_in_journal = append(writer_, batch, recorded);
  if (std::ranges::any_of(batch, [](const auto& job) { return job->kind == Job::Kind::access; })) access_edges_ |= 1;
  writer_.commit();
  if (syncs_by_hand_ && recorded.number != 0 && !is_in_journal) sync_log();
} catch (const CatalogDamaged& found) {
  note_damage(found);
  writer_.abandon();
  throw;
} catch (...) {
  if (writer_.failed_to_sync()) has_failed_to_sync_ = true;
  writer_.abandon();
  throw;
}

void SqliteDatabase::write_batch(Jobs& batch) {
  const std::lock_guard lock(writing_);
  try {
    commit_or_hold(batch, std::bind_front(&SqliteDatabase::commit, this));
  } catch (...) {
    fail_all(batch);
  }
  access_edges_ += access_edges_ % 2;
  for (const auto& job : batch) job->deliver();
  try {
    if (may_checkpoint()) writer_.checkpoint_if_due(/*may_wait_for_readers=*/long_reads_ == 0);
  } catch (const CatalogDamaged& found) {
    note_damage(found);
  }
  if (writer_.failed_to_sync()) has_failed_to_sync_ = true;
}

}  // namespace crowfly::gateway
