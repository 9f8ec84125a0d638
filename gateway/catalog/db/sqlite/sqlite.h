#pragma once

#include <filesystem>
#include <memory>
#include <stop_token>
#include <unordered_map>

#include "gateway/catalog/db/connection.h"

struct sqlite3;

namespace crowfly::gateway::sql {

class Sqlite final : public Connection {
 public:
  enum class Role {
    writer,
    reader,
    nonblocking_reader,  // It waits for no lock.
    copy_reader,         // Of a file that has no log, and that nothing changes.
    foreign_reader,      // Of a file that another program may have copied.
  };

  Sqlite(const std::filesystem::path& file, Role role);
  ~Sqlite() override;

  void run_script(const std::string& text) override;
  OpenRows open(const Statement& statement, const Values& values) override;
  void send(const Statement& write, const Values& values) override;

  void begin_reading();  // Unless a transaction is open.
  void begin_writing();
  void commit();
  void abandon() noexcept;  // The transaction, if there is one.

  [[nodiscard]] bool sync_log();  // For a writer whose commits do not.

  bool failed_to_sync() const;      // In the last call.
  bool broke_a_constraint() const;  // Likewise.

  // Keeps the write-ahead log short. For the writer, between transactions. Throws CatalogDamaged.
  void checkpoint_if_due(bool may_wait_for_readers);

  void keep_log();  // Closing then leaves both files as they are.

  // The first fault in the file's pages and indexes. Empty if there is none, or it was stopped.
  std::string find_corruption(const std::stop_token& stop);

  // One snapshot of the whole database, into a new file with checksums. A reader does not sync it.
  void copy_to(const std::filesystem::path& file, const std::stop_token& stop);

 private:
  class Prepared;

  void check(int result);
  Prepared& prepared(const Statement& statement);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::unordered_map<uint64_t, std::unique_ptr<Prepared>> prepared_;
  const Statement* preparing_ = nullptr;
  int log_pages_ = 0;
  int checkpointed_pages_ = 0;
};

}  // namespace crowfly::gateway::sql
