#pragma once

#include <thread>

#include "gateway/catalog/db/postgres/url.h"
#include "gateway/catalog/db/postgres/writer.h"

namespace crowfly::gateway {

// A catalog that gateways share. Each thread has a connection of its own: one writes, some send batched reads as one
// pipeline, and the rest take other reads one by one.
class PostgresDatabase final : public Database {
 public:
  using Exporter = void (*)(sql::Postgres& from, const std::filesystem::path& to, const std::stop_token& stop);

  PostgresDatabase(std::string url, size_t reader_threads, Recorder recorder, Exporter exporter);
  ~PostgresDatabase() override;

  std::optional<uint64_t> access_version() const override { return tracker_.access_version(); }
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop) override;
  void verify(const std::stop_token& stop, const std::function<void(sql::Transaction&)>& more) override;
  CommitTracker* tracker() override { return &tracker_; }
  uint64_t gateway() const override { return tracker_.gateway(); }
  std::string name() const override { return sql::describe_database(url_); }

 private:
  using Run = std::function<void(Session&, Jobs&)>;

  void enqueue(std::unique_ptr<Job> job) override;
  void start(const char* name, JobQueue& queue, size_t most, std::chrono::seconds patience, Run run);
  void read_when_current(Session& session, const std::function<void(sql::Postgres&)>& read);
  void read_pipelined(sql::Postgres& connection, Jobs& batch);
  void read_one(sql::Postgres& connection, Job& job);

  const std::string url_;
  CommitTracker tracker_{*this};
  const Exporter exporter_;
  Outages outages_;
  JobQueue pipelined_reads_;
  JobQueue reads_;
  JobQueue writes_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::gateway
