#pragma once

#include <thread>

#include "gateway/catalog/db/database.h"
#include "gateway/catalog/db/sqlite/sqlite.h"

namespace crowfly::gateway {

// A file that this process alone uses. One thread does every write and checkpoint.
class SqliteDatabase final : public Database {
 public:
  SqliteDatabase(const std::filesystem::path& file, size_t reader_threads, Recorder recorder);
  ~SqliteDatabase() override;

  std::optional<uint64_t> access_version() const override;
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop) override;
  void verify(const std::stop_token& stop, const std::function<void(sql::Transaction&)>& more) override;
  bool has_failed_to_sync() const override { return has_failed_to_sync_; }

  const std::filesystem::path& file() const { return file_; }
  void wait_for_writer();  // After a pause, the file then changes no more.

 private:
  void enqueue(std::unique_ptr<Job> job) override;
  bool try_without_waiting(const std::function<void(sql::Transaction&)>& work, std::exception_ptr& refusal) override;
  void read_at_length(const std::function<void(sql::Sqlite&)>& work);
  bool may_checkpoint() const { return !has_failed_to_sync_ && damage().empty(); }
  void run_reads(sql::Sqlite& connection, Jobs& batch);
  void write_batch(Jobs& batch);
  void commit(JobBatch batch);
  void run_takeover();
  void sync_log();  // Requires `writing_`.

  const std::filesystem::path file_;
  bool may_lack_commits_;       // It was left unsynced, and has not been rolled forward yet.
  bool syncs_by_hand_ = false;  // Only what the journal does not hold.
  std::atomic<int> long_reads_ = 0;
  std::atomic<bool> has_failed_to_sync_ = false;
  std::atomic<uint64_t> access_edges_ = 0;  // Rises as each commit of Kind::access begins, and as it ends.
  sql::Sqlite writer_;                      // Closed last, since only it may checkpoint.
  std::deque<sql::Sqlite> readers_;
  std::mutex writing_;
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<sql::Sqlite>> idle_readers_;
  JobQueue reads_;
  JobQueue writes_;
  std::vector<std::thread> threads_;
};

}  // namespace crowfly::gateway
