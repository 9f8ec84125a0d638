#pragma once

#include <thread>

#include "gateway/catalog/database.h"
#include "gateway/catalog/sqlite.h"

namespace crowfly::gateway {

// A file that this process alone uses. One thread does every write and checkpoint.
class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(const std::filesystem::path& file, size_t reader_threads);
  ~SqliteDatabase() override;

  std::optional<uint64_t> access_version() const override { return between_commits(access_edges_); }
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop) override;
  void verify(const std::stop_token& stop) override;
  bool has_failed_to_sync() const override { return has_failed_to_sync_; }

  const std::filesystem::path& file() const { return file_; }
  void wait_for_writer();  // After a pause, the file then changes no more.

 private:
  static std::optional<uint64_t> between_commits(uint64_t edges) {
    return edges % 2 == 0 ? std::optional(edges) : std::nullopt;
  }

  void enqueue(std::unique_ptr<Job> job) override;
  bool try_in_haste(const std::function<void(sql::Connection&)>& work, std::exception_ptr& refusal) override;
  void read_at_length(const std::function<void(sql::Sqlite&)>& work);
  bool may_checkpoint() const { return !has_failed_to_sync_ && damage().empty(); }
  void run_reads(sql::Sqlite& connection, Jobs& batch);
  void run_writes(sql::Sqlite& connection, Jobs& batch);

  const std::filesystem::path file_;
  std::atomic<int> long_reads_ = 0;
  std::atomic<bool> has_failed_to_sync_ = false;
  std::atomic<uint64_t> access_edges_ = 0;
  sql::Sqlite writer_;  // Closed last, since only it may checkpoint.
  std::deque<sql::Sqlite> readers_;
  std::mutex writing_;
  std::mutex hasty_mutex_;
  std::vector<std::unique_ptr<sql::Sqlite>> idle_hasty_readers_;
  JobQueue reads_;
  JobQueue writes_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::gateway
