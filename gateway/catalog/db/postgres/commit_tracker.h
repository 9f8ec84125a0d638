#pragma once

#include <atomic>
#include <mutex>

#include "gateway/catalog/db/database.h"
#include "gateway/catalog/db/postgres/postgres.h"

namespace crowfly::gateway {

// These are about the gateways, and are no part of a snapshot or a change record.
inline const sql::TableName kSharing{"sharing"};
inline const sql::TableName kGateways{"gateways"};
inline const sql::TableName kArenaOwners{"arenas"};

// What a gateway has seen of a shared catalog, against which each transaction is judged: whether it has gone back, as
// after a failover that lost commits, and whether this gateway may still serve from it. Any thread may call it.
class CommitTracker {
 public:
  // What was known before a transaction began.
  struct Known {
    uint64_t commits = 0;
    uint64_t own_commits = 0;
    uint64_t last_rollback = 0;
  };

  struct View {
    uint64_t instance = 0;
    uint64_t format = 0;
    uint64_t terms = 0;
    uint64_t commits = 0;
    uint64_t access_version = 0;
    bool has_lost_commits = false;
    uint64_t own_commits = 0;
    bool is_member = false;
    bool is_new_server = false;
    bool is_taking_over = false;
    uint64_t last_rollback = 0;
  };

  explicit CommitTracker(Database& database);

  uint64_t gateway() const { return gateway_; }
  uint64_t access_version() const { return access_version_; }

  // Rises when what the gateway remembers of its arenas may have become wrong.
  uint64_t resync_count() const { return resync_count_; }
  void note_resync() { ++resync_count_; }

  // From now on it serves only as a member, and under these terms.
  void bind(uint64_t terms) { terms_ = terms; }
  bool admits(const View& view, const Job& job) const;

  Known known() const;
  void prefetch(sql::Postgres& db) const;
  View look(sql::Postgres& db) const;
  // Halts the database and throws Error, having ended the transaction, if the gateway must stop.
  // Throws NeedsTakeover if the catalog may have gone back.
  void judge(sql::Postgres& db, const Known& known, const View& view);
  void note_takeover(sql::Postgres& db);  // In its transaction.

  // Numbers the transaction that saw `view`, and gives what will be seen once it has committed.
  View sign(sql::Postgres& db, View view, bool changes_access) const;
  void note_commit(const View& view);

 private:
  void note(const View& view);

  Database& database_;
  const uint64_t gateway_;
  std::atomic<uint64_t> instance_ = 0;
  std::atomic<uint64_t> terms_ = 0;
  mutable std::mutex mutex_;
  Known known_;
  std::atomic<uint64_t> access_version_ = 0;
  std::atomic<uint64_t> resync_count_ = 0;
};

class NeedsTakeover : public Error {
 public:
  NeedsTakeover() : Error(Code::service_unavailable, "The catalog is catching up with the journal; try again.") {}
};

}  // namespace crowfly::gateway
