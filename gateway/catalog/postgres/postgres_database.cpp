#include "gateway/catalog/postgres/postgres_database.h"

#include <pthread.h>

#include "gateway/catalog/postgres/migrations.h"
#include "gateway/catalog/postgres/transfer.h"
#include "gateway/catalog/postgres/verify_tables.h"
#include "gateway/catalog/verify.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr size_t kGlancesPerTrip = 64;
constexpr size_t kWritesPerCommit = 256;

constexpr auto kWritePatience = 10s;
constexpr auto kReadPatience = 60s;
constexpr auto kMigrationPatience = 10min;

// Each job's caller gets its own, since ThreadSanitizer cannot tell that one which threads share is freed safely.
std::exception_ptr copy_of_current_error() try { throw; } catch (const Error& error) {
  return std::make_exception_ptr(Error(error));
} catch (...) {
  return std::current_exception();
}

}  // namespace

PostgresDatabase::PostgresDatabase(std::string url, size_t reader_threads) : url_(std::move(url)) {
  try {
    sql::Postgres db(url_, kMigrationPatience);
    migrate(db);
  } catch (const sql::Away& away) {
    throw std::runtime_error(away.cause);
  }

  outages_.on_damage = [this](const CatalogDamaged& found) { note_damage(found); };
  for (size_t i = 0; i < std::max<size_t>(1, reader_threads / 2); ++i) {
    start("catalog-glance", glances_, kGlancesPerTrip, sql::kPromptAnswer,
          [this](Session& session, Jobs& batch) { session.use([&](sql::Postgres& db) { glance_at(db, batch); }); });
  }
  for (size_t i = 0; i < std::max<size_t>(2, reader_threads); ++i) {
    start("catalog-read", reads_, 1, kReadPatience, [this](Session& session, Jobs& batch) {
      session.use([&](sql::Postgres& db) { read_one(db, *batch.front()); });
    });
  }
  start("catalog-write", writes_, kWritesPerCommit, kWritePatience, [this](Session& session, Jobs& batch) {
    try {
      PostgresWriter(session, witness_).commit(batch);
    } catch (const LostOutcome&) {
      note_resync();
      throw;
    }
  });
}

PostgresDatabase::~PostgresDatabase() {
  for (JobQueue* queue : {&glances_, &reads_, &writes_}) queue->close();
  for (std::thread& thread : threads_) thread.join();
}

void PostgresDatabase::enqueue(std::unique_ptr<Job> job) {
  JobQueue& queue = job->kind == Job::Kind::glance ? glances_ : job->only_reads() ? reads_ : writes_;
  queue.push(std::move(job));
}

void PostgresDatabase::start(const char* name, JobQueue& queue, size_t most, std::chrono::seconds patience, Run run) {
  threads_.emplace_back([this, name, &queue, most, patience, run = std::move(run)] {
    pthread_setname_np(pthread_self(), name);
    Session session(url_, patience, outages_);
    for (Jobs batch; !(batch = queue.take(most)).empty();) {
      const auto fail_all = [&batch] {
        for (const auto& job : batch) {
          if (job) job->fail(copy_of_current_error());
        }
      };
      // Those that queued up meanwhile would wait as long again.
      const auto fail_waiting_too = [&] {
        std::ranges::move(queue.take_waiting(), std::back_inserter(batch));
        fail_all();
      };
      try {
        if (const auto refusal = refusal_for(*batch.front())) std::rethrow_exception(refusal);
        run(session, batch);
      } catch (const sql::Away&) {
        fail_waiting_too();
      } catch (const sql::Busy&) {
        fail_waiting_too();
      } catch (...) {
        fail_all();
      }
      for (const auto& job : batch) {
        if (job) job->deliver();
      }
    }
  });
}

void PostgresDatabase::glance_at(sql::Postgres& db, Jobs& batch) {
  const Witness::Known known = witness_.known();
  db.begin_reading();
  db.rehearse([&] {
    witness_.look(db);
    for (const auto& job : batch) job->rehearse(db);
  });
  db.end_reading();
  const Witness::View view = witness_.look(db);
  witness_.judge(db, known, view);
  if (!witness_.admits(view, *batch.front())) throw not_a_member();

  for (std::unique_ptr<Job>& job : batch) {
    try {
      job->run(db);
    } catch (const sql::Unrehearsed&) {
      reads_.push(std::move(job));
    } catch (...) {
      job->fail(std::current_exception());
    }
  }
}

// The witness comes last, so that its question shares the job's first round trip.
void PostgresDatabase::read_one(sql::Postgres& db, Job& job) {
  const Witness::Known known = witness_.known();
  db.begin_reading();
  db.rehearse([&] { witness_.look(db); });
  try {
    job.run(db);
  } catch (const sql::Away&) {
    throw;
  } catch (...) {
    if (db.is_spoilt()) throw;
    job.fail(std::current_exception());
  }
  db.end_reading();
  const Witness::View view = witness_.look(db);
  witness_.judge(db, known, view);
  if (!witness_.admits(view, job)) throw not_a_member();
}

void PostgresDatabase::copy_to(const std::filesystem::path& file, const std::stop_token& stop) {
  sql::Postgres db(url_, kReadPatience, &outages_.silences);
  const Witness::Known known = witness_.known();
  db.begin_reading();
  witness_.judge(db, known, witness_.look(db));
  verify_tables(db, stop);
  export_catalog(db, file, stop);
}

void PostgresDatabase::verify(const std::stop_token& stop) {
  sql::Postgres db(url_, kReadPatience, &outages_.silences);
  db.begin_reading();
  verify_tables(db, stop);
  verify_rows(db, stop);
}

}  // namespace crowfly::gateway
