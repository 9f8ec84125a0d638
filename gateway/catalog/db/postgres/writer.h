#pragma once

#include "gateway/catalog/db/postgres/commit_tracker.h"
#include "gateway/catalog/db/postgres/session.h"

namespace crowfly::gateway {

// Whether a transaction committed could not be found out in time.
class LostOutcome : public Error {
 public:
  LostOutcome()
      : Error(Code::internal_error, "The catalog's database went away, and may or may not have made the change.") {}
};

// Commits one batch of writes to a shared catalog, exactly once.
class PostgresWriter {
 public:
  PostgresWriter(Database& database, Session& session, CommitTracker& tracker)
      : database_(database), session_(session), tracker_(tracker) {}

  // Each job then has its outcome. If it throws instead, none was committed, unless that is a LostOutcome.
  void commit(JobBatch batch);

 private:
  CommitTracker::View begin(sql::Postgres& connection, JobBatch batch, std::optional<sql::Transaction>& db);
  CommitTracker::View lock(sql::Postgres& connection, const std::function<void()>& ask);
  void take_over(sql::Postgres& connection, bool is_asked_for);
  bool was_committed(sql::Transaction& db, const CommitTracker::View& view) const;
  void attempt(sql::Postgres& connection, JobBatch batch);
  void finish(sql::Postgres& connection, const CommitTracker::View& signed_view);

  Database& database_;
  Session& session_;
  CommitTracker& tracker_;

  // The batch's commit, from when it goes to the journal until its fate is known.
  struct Doubt {
    uint64_t own_commits = 0;
    uint64_t last_rollback = 0;
    Recorded recorded;
  };
  std::optional<Doubt> in_doubt_;
  bool has_taken_over_ = false;
};

Error not_a_member();

}  // namespace crowfly::gateway
