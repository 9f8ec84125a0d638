#include "gateway/catalog/db/sqlite/migrations.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/sqlite/log_file.h"
#include "gateway/catalog/db/transaction.h"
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

const sql::Select<std::tuple<uint64_t, uint64_t, uint64_t>()> kIdentity{
    {},
    "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, "
    "pragma_application_id"};

uint64_t format_of(sql::Sqlite& db) {
  const auto [format, application, entries] = sql::Transaction(db).value(kIdentity);
  if (application != kApplicationId && entries > 0) {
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
