#include "gateway/catalog/db/postgres/postgres_database.h"

#include <pthread.h>

#include "gateway/catalog/db/postgres/migrations.h"
#include "gateway/catalog/db/postgres/verify_tables.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kReadsPerTrip = 64;
constexpr size_t kWritesPerCommit = 256;

constexpr auto kWritePatience = 10s;
constexpr auto kReadPatience = 60s;
constexpr auto kMigrationPatience = 10min;

}  // namespace

PostgresDatabase::PostgresDatabase(std::string url, size_t reader_threads, Recorder recorder, Exporter exporter)
    : Database(recorder), url_(std::move(url)), exporter_(exporter) {
  try {
    sql::Postgres db(url_, kMigrationPatience);
    migrate(db);
  } catch (const sql::Away& away) {
    throw std::runtime_error(away.cause);
  }

  outages_.on_damage = [this](const CatalogDamaged& found) { note_damage(found); };
  for (size_t i = 0; i < std::max<size_t>(1, reader_threads / 2); ++i) {
    start("catalog-lookup", pipelined_reads_, kReadsPerTrip, sql::kPromptAnswer, [this](Session& session, Jobs& batch) {
      read_when_current(session, [&](sql::Postgres& db) { read_pipelined(db, batch); });
    });
  }
  for (size_t i = 0; i < std::max<size_t>(2, reader_threads); ++i) {
    start("catalog-read", reads_, 1, kReadPatience, [this](Session& session, Jobs& batch) {
      read_when_current(session, [&](sql::Postgres& db) { read_one(db, *batch.front()); });
    });
  }
  start("catalog-write", writes_, kWritesPerCommit, kWritePatience, [this](Session& session, Jobs& batch) {
    commit_or_hold(batch, [&](JobBatch jobs) { PostgresWriter(*this, session, tracker_).commit(jobs); });
  });
}

PostgresDatabase::~PostgresDatabase() {
  pipelined_reads_.close();
  reads_.close();
  for (std::thread& thread : threads_) {
    if (&thread == &threads_.back()) writes_.close();  // A reader may wait for the writer.
    thread.join();
  }
}

void PostgresDatabase::enqueue(std::unique_ptr<Job> job) {
  JobQueue& queue = !job->only_reads() ? writes_ : job->is_batched ? pipelined_reads_ : reads_;
  queue.push(std::move(job));
}

void PostgresDatabase::start(const char* name, JobQueue& queue, size_t most, std::chrono::seconds patience, Run run) {
  threads_.emplace_back([this, name, &queue, most, patience, run = std::move(run)] {
    pthread_setname_np(pthread_self(), name);
    Session session(url_, patience, outages_);
    for (Jobs batch; !(batch = queue.take(most)).empty();) {
      try {
        if (const auto refusal = refusal_for(*batch.front())) std::rethrow_exception(refusal);
        run(session, batch);
      } catch (const sql::Unavailable&) {
        // Those that queued up meanwhile would wait as long again.
        std::ranges::move(queue.take_waiting(), std::back_inserter(batch));
        fail_all(batch);
      } catch (...) {
        fail_all(batch);
      }
      for (const auto& job : batch) {
        if (job) job->deliver();
      }
    }
  });
}

void PostgresDatabase::read_when_current(Session& session, const std::function<void(sql::Postgres&)>& read) {
  try {
    return session.use(read);
  } catch (const NeedsTakeover&) {  // NOLINT(bugprone-empty-catch): any write does one.
  }
  Loop::wait_for([this] { return write_ahead([](sql::Transaction& /*db*/) {}, Job::Kind::membership); });
  session.use(read);
}

// One round trip takes the snapshot, reads all that the jobs prefetch, and ends it.
void PostgresDatabase::read_pipelined(sql::Postgres& connection, Jobs& batch) {
  const CommitTracker::Known known = tracker_.known();
  connection.begin_reading();
  sql::Transaction db(connection);
  tracker_.prefetch(connection);
  for (const auto& job : batch) job->prefetch(db);
  connection.end_reading();
  const CommitTracker::View view = tracker_.look(connection);
  tracker_.judge(connection, known, view);
  if (!tracker_.admits(view, *batch.front())) throw not_a_member();

  db.finish_prefetching();
  for (std::unique_ptr<Job>& job : batch) {
    try {
      job->run(db);
    } catch (const sql::NotPrefetched&) {
      reads_.push(std::move(job));
    } catch (...) {
      job->fail(std::current_exception());
    }
  }
}

// The tracker looks last, so that its question shares the job's first round trip.
void PostgresDatabase::read_one(sql::Postgres& connection, Job& job) {
  const CommitTracker::Known known = tracker_.known();
  connection.begin_reading();
  tracker_.prefetch(connection);
  try {
    sql::Transaction db(connection);
    job.run(db);
  } catch (const sql::Away&) {
    throw;
  } catch (...) {
    if (connection.has_failed()) throw;
    job.fail(std::current_exception());
  }
  connection.end_reading();
  const CommitTracker::View view = tracker_.look(connection);
  tracker_.judge(connection, known, view);
  if (!tracker_.admits(view, job)) throw not_a_member();
}

void PostgresDatabase::copy_to(const std::filesystem::path& file, const std::stop_token& stop) {
  sql::Postgres connection(url_, kReadPatience, &outages_.silences);
  const CommitTracker::Known known = tracker_.known();
  connection.begin_reading();
  tracker_.judge(connection, known, tracker_.look(connection));
  verify_tables(connection, stop);
  exporter_(connection, file, stop);
}

void PostgresDatabase::verify(const std::stop_token& stop, const std::function<void(sql::Transaction&)>& more) {
  sql::Postgres connection(url_, kReadPatience, &outages_.silences);
  connection.begin_reading();
  verify_tables(connection, stop);
  sql::Transaction db(connection);
  more(db);
}

}  // namespace crowfly::gateway
