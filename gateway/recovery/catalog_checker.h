#pragma once

#include <filesystem>
#include <optional>

#include "gateway/catalog/catalog.h"
#include "gateway/cluster/clock.h"
#include "gateway/cluster/periodic_task.h"

namespace crowfly::gateway {

// Reads the whole catalog again and again, so that damage is found though no request meets it.
class CatalogChecker {
 public:
  // If the last gateway in this data folder found damage, it blocks for the first check: a restart is no repair.
  // Otherwise only for that of the free space, which the journal is about to write over.
  CatalogChecker(Catalog& catalog, const std::filesystem::path& data_folder, Clock clock,
                 std::chrono::milliseconds lease);
  ~CatalogChecker();

 private:
  Task<> check_if_due();
  Task<> check();
  void remember_damage() const;

  Catalog& catalog_;
  const std::filesystem::path marker_;
  const Clock clock_;
  const std::chrono::milliseconds interval_;
  layout::Instant due_at_{};
  std::stop_source stop_;
  std::optional<PeriodicTask> task_;
};

}  // namespace crowfly::gateway
