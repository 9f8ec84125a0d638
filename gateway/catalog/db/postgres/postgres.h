#pragma once

#include <unordered_map>

#include "gateway/catalog/db/postgres/prepared.h"

namespace crowfly::gateway::sql {

// A query was not prefetched, and its snapshot is gone.
struct NotPrefetched {};

// A connection to a catalog in PostgreSQL. Statements queue up, and are sent only when an answer is needed.
class Postgres final : public Connection {
 public:
  Postgres(const std::string& url, std::chrono::seconds patience, Silences* silences = nullptr);

  bool is_shared() const override { return true; }
  void run_script(const std::string& text) override { link_.run_script(text); }
  OpenRows open(const Statement& statement, const Values& values) override;
  void send(const Statement& write, const Values& values) override { before_sending(write).send(values); }
  void send_each(const Statement& write, Runs runs) override;
  bool prefetch(const Statement& query, const Values& values) override;
  void keep_alive() override;

  void begin_reading();
  void end_reading();  // What was prefetched can still be asked, and anything else throws NotPrefetched.
  // Takes the lock that all writers share, which is held until the commit can be seen. Throws Busy.
  void begin_writing();
  void wait();  // For all that was asked.
  void commit();
  void roll_back();

  Link& link() { return link_; }

 private:
  Prepared& prepared(const Statement& statement);
  Prepared& before_sending(const Statement& statement);
  void forget_transaction();

  Link link_;
  std::unordered_map<uint64_t, std::unique_ptr<Prepared>> prepared_;
  std::vector<Prepared*> prefetching_;
  std::chrono::steady_clock::time_point answered_at_;
  bool has_ended_reading_ = false;
};

}  // namespace crowfly::gateway::sql
