#pragma once

#include <thread>

#include "gateway/catalog/postgres/url.h"
#include "gateway/catalog/postgres/writer.h"

namespace crowfly::gateway {

// A catalog that gateways share. Each thread has a connection of its own: one writes, some answer glances in batches,
// and the rest take other reads one by one.
class PostgresDatabase final : public Database {
 public:
  PostgresDatabase(std::string url, size_t reader_threads);
  ~PostgresDatabase() override;

  bool is_shared() const override { return true; }
  uint64_t gateway() const override { return witness_.gateway(); }
  std::string name() const override { return sql::describe_database(url_); }
  std::optional<uint64_t> access_version() const override { return witness_.access_version(); }
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop) override;
  void verify(const std::stop_token& stop) override;

  Witness& witness() { return witness_; }

  // Rises when what the gateway remembers of its arenas may have become wrong.
  uint64_t resync_count() const override { return resync_count_; }
  void note_resync() { ++resync_count_; }

 private:
  using Run = std::function<void(Session&, Jobs&)>;

  void enqueue(std::unique_ptr<Job> job) override;
  void start(const char* name, JobQueue& queue, size_t most, std::chrono::seconds patience, Run run);
  void glance_at(sql::Postgres& db, Jobs& batch);
  void read_one(sql::Postgres& db, Job& job);

  const std::string url_;
  Witness witness_{*this};
  std::atomic<uint64_t> resync_count_ = 0;
  Outages outages_;
  JobQueue glances_;
  JobQueue reads_;
  JobQueue writes_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::gateway
