#pragma once

#include <filesystem>
#include <optional>

#include "gateway/catalog/db/sqlite/sqlite.h"
#include "test/support/catalog_replica.h"

namespace crowfly::simulation {

// Looks at the catalog from outside, and fails the run if a write lands on a block that is free, live or retired, or
// if the change records do not keep a replica up, across every crash.
class BlockWatch {
 public:
  void open(const std::filesystem::path& catalog);
  void close();
  void forget();  // What it has seen, since the next catalog may be another.

  void check_write(const std::filesystem::path& device_file, uint64_t offset, uint64_t bytes);
  // The offset of a random block of live data, if there is one.
  std::optional<uint64_t> choose_live_block(const std::filesystem::path& device_file);
  uint64_t choose_catalog_page();  // The offset of a random one that is in use.
  uint64_t count_reserved_blocks();
  uint64_t count_used_blocks();  // Live, retired or quarantined, and no snapshot's.

 private:
  uint64_t ask(const char* query);
  void follow_changes();

  std::optional<gateway::sql::Sqlite> catalog_;
  test::CatalogReplica replica_;
  uint64_t writes_ = 0;
};

// 0 if it has no label.
uint32_t device_number_of(const std::filesystem::path& device_file);

}  // namespace crowfly::simulation
