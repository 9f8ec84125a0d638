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
  void attempt(sql::Postgres& connection, JobBatch batch);
  void finish(sql::Postgres& connection, const CommitTracker::View& signed_view);

  Database& database_;
  Session& session_;
  CommitTracker& tracker_;
  std::optional<uint64_t> in_doubt_;  // The number of the batch's commit, from when it is sent until its fate is known.
};

Error not_a_member();

}  // namespace crowfly::gateway
