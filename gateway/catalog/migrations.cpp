#include "gateway/catalog/migrations.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "sdk/fabric/os/descriptor.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kApplicationId = 0x43524F57;  // "CROW"

constexpr const char* kMigrations[] = {
#include "migrations.inc"
};

void sync(const fs::path& path) {
  const fabric::Descriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot open " + path.string());
  if (fsync(opened.get()) != 0) fabric::throw_system_error("cannot sync " + path.string());
}

void back_up(sql::Sqlite& db, const fs::path& copy) {
  const fs::path draft = copy.string() + ".part";
  std::error_code ignored;
  try {
    fs::remove(draft, ignored);
    db.copy_to(draft, {});
    sync(draft);
    fs::rename(draft, copy);
    sync(fs::absolute(copy).parent_path());
  } catch (const std::runtime_error& error) {
    fs::remove(draft, ignored);
    throw std::runtime_error(
        fmt::format("it was not upgraded, since it could not first be copied to {}: {}", copy.string(), error.what()));
  }
}

}  // namespace

void migrate(sql::Sqlite& db, const fs::path& file) {
  const uint64_t version = db.number("PRAGMA user_version");
  if (db.number("PRAGMA application_id") != kApplicationId && db.number("SELECT count(*) FROM sqlite_schema") > 0) {
    throw std::runtime_error("it is a database, but not a Crowfly catalog");
  }
  if (version > std::size(kMigrations)) {
    throw std::runtime_error(
        fmt::format("it has format {}, which needs a later release of Crowfly: this one is older, and knows up to {}",
                    version, std::size(kMigrations)));
  }
  if (version > 0 && version < std::size(kMigrations)) {
    const fs::path copy = fmt::format("{}.format-{}", file.string(), version);
    back_up(db, copy);
    spdlog::info("upgrading the catalog from format {} to {}; a copy from before is in {}", version,
                 std::size(kMigrations), copy.string());
  }
  for (size_t next = version; next < std::size(kMigrations); ++next) {
    db.run_script(std::string("BEGIN IMMEDIATE;") + kMigrations[next] + "PRAGMA application_id = " +
                  std::to_string(kApplicationId) + "; PRAGMA user_version = " + std::to_string(next + 1) + "; COMMIT");
  }
}

}  // namespace crowfly::gateway
