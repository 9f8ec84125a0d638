#include "gateway/catalog/migrations.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "gateway/catalog/damage.h"
#include "gateway/catalog/log_file.h"
#include "platform/descriptor.h"

namespace crowfly::gateway {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kApplicationId = 0x43524F57;  // "CROW"

constexpr const char* kMigrations[] = {
#include "migrations.inc"
};

void sync(const fs::path& path) {
  const platform::Descriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot open " + path.string());
  if (fsync(opened.get()) != 0) platform::throw_system_error("cannot sync " + path.string());
}

uint64_t format_of(sql::Sqlite& db) {
  const uint64_t format = db.number("PRAGMA user_version");
  if (db.number("PRAGMA application_id") != kApplicationId && db.number("SELECT count(*) FROM sqlite_schema") > 0) {
    throw std::runtime_error("it is a database, but not a Crowfly catalog");
  }
  if (format <= std::size(kMigrations)) return format;
  throw std::runtime_error(
      fmt::format("it has format {}, which needs a later release of Crowfly: this one is older, and knows up to {}",
                  format, std::size(kMigrations)));
}

void remove_with_log(const fs::path& file) {
  std::error_code ignored;
  for (const char* ending : {"", "-wal", "-shm", "-journal"}) fs::remove(file.string() + ending, ignored);
}

// Closing a database moves its log into it, unless the disk is full. A log that stayed would be applied to whatever
// next has that name.
void require_no_log(const fs::path& file) {
  if (fs::exists(log_of(file))) throw std::runtime_error("its log could not be moved into " + file.string());
}

void make_upgraded_copy(const fs::path& file, const fs::path& copy) {
  sql::Sqlite(file, sql::Sqlite::Role::writer).copy_to(copy, {});
  require_no_log(file);
  {
    sql::Sqlite db(copy, sql::Sqlite::Role::writer);
    migrate(db);
  }
  require_no_log(copy);
  fs::permissions(copy, fs::status(file).permissions());
  sync(copy);
}

}  // namespace

void upgrade(const fs::path& file) {
  if (!fs::exists(file)) return;
  const fs::path old = fs::canonical(file);
  uint64_t format = 0;
  {
    sql::Sqlite db(old, sql::Sqlite::Role::writer);
    format = format_of(db);
    if (format == std::size(kMigrations)) return db.keep_log();
  }
  const fs::path draft = old.string() + ".upgraded";
  const fs::path kept = fmt::format("{}.format-{}", old.string(), format);
  try {
    remove_with_log(draft);
    make_upgraded_copy(old, draft);
    if (format > 0) {
      spdlog::info("upgrading the catalog from format {} to {}; the file from before is kept as {}", format,
                   std::size(kMigrations), kept.string());
      fs::remove(kept);
      fs::create_hard_link(old, kept);  // Not a rename, so that no crash leaves the folder without a catalog.
      sync(old.parent_path());
    }
    fs::rename(draft, old);
  } catch (const CatalogDamaged&) {
    remove_with_log(draft);
    throw;
  } catch (const std::runtime_error& error) {
    remove_with_log(draft);
    throw std::runtime_error(std::string("it was not upgraded: ") + error.what());
  }
  sync(old.parent_path());
}

void migrate(sql::Sqlite& db) {
  std::string script;
  for (size_t next = format_of(db); next < std::size(kMigrations); ++next) script += kMigrations[next];
  if (script.empty()) return;
  db.run_script(fmt::format("BEGIN IMMEDIATE; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", script,
                            kApplicationId, std::size(kMigrations)));
}

}  // namespace crowfly::gateway
