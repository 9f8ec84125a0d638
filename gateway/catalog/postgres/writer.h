#pragma once

#include "gateway/catalog/postgres/session.h"
#include "gateway/catalog/postgres/witness.h"

namespace crowfly::gateway {

// Whether a transaction committed could not be found out in time.
class LostOutcome : public Error {
 public:
  LostOutcome()
      : Error(Code::internal_error, "The catalog's database went away, and may or may not have made the change.") {}
};

// Commits a gateway's batches of writes to a shared catalog, each exactly once. For one thread.
class PostgresWriter {
 public:
  PostgresWriter(Session& session, Witness& witness) : session_(session), witness_(witness) {}

  // Each job then has its outcome. If it throws Error instead, none was committed, unless that is a LostOutcome.
  void commit(const Jobs& batch);

 private:
  void attempt(sql::Postgres& db, const Jobs& batch);
  Witness::View lock(sql::Postgres& db, const Jobs& batch, bool may_presume);
  bool run_in_haste(sql::Postgres& db, const Jobs& batch, const Witness::View& view);
  void run_with_care(sql::Postgres& db, const Jobs& batch, const Witness::View& view);
  void run_one(sql::Postgres& db, Job& job, const Witness::View& view) const;
  void finish(sql::Postgres& db, const Witness::View& signed_view);

  Session& session_;
  Witness& witness_;
  std::optional<uint64_t> in_doubt_;  // The number of the batch's commit, from when it is sent until its fate is known.
};

Error not_a_member();

}  // namespace crowfly::gateway
