#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "gateway/catalog/sqlite.h"

namespace crowfly::simulation {

// Looks at the catalog from outside, and fails the run if a write lands on a block that is free, live or retired.
class BlockWatch {
 public:
  void open(const std::filesystem::path& catalog);
  void close();

  void check_write(const std::filesystem::path& device_file, uint64_t offset, uint64_t bytes);
  // The offset of a random block of live data, if there is one.
  std::optional<uint64_t> choose_live_block(const std::filesystem::path& device_file);
  uint64_t choose_catalog_page();  // The offset of a random one that is in use.
  uint64_t count_reserved_blocks();
  uint64_t count_used_blocks();  // Live, retired or quarantined, and no snapshot's.

 private:
  uint64_t ask(const char* query);

  std::optional<gateway::sql::Sqlite> catalog_;
};

// 0 if it has no label.
uint32_t device_number_of(const std::filesystem::path& device_file);

}  // namespace crowfly::simulation
