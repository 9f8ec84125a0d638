#include "gateway/catalog/db/postgres/migrations.h"

#include <spdlog/spdlog.h>

#include "gateway/catalog/db/transaction.h"

namespace crowfly::gateway {
namespace {

constexpr const char* kPostgresMigrations[] = {
#include "postgres_migrations.inc"
};

// Asked of the system's tables, since a lookup by name may be answered from before the lock was had.
const sql::Select<std::pair<uint64_t, bool>()> kTablesInSchema{
    {},
    "SELECT count(*), count(*) FILTER (WHERE relname = 'sharing') FROM pg_class c "
    "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'crowfly'"};
const sql::Select<uint64_t()> kStoredFormat{{}, "SELECT format FROM crowfly.sharing"};
const sql::Select<bool()> kIsFsyncOff{{}, "SELECT current_setting('fsync') = 'off'"};
const sql::Select<bool()> kHasSchema{{}, "SELECT 1 FROM pg_namespace WHERE nspname = 'crowfly'"};

uint64_t stored_format(sql::Postgres& db) {
  const auto [tables, has_sharing] = sql::Transaction(db).value(kTablesInSchema);
  if (tables == 0) return 0;
  if (!has_sharing) throw std::runtime_error("its schema crowfly holds tables, but not a Crowfly catalog");
  const uint64_t format = sql::Transaction(db).value(kStoredFormat);
  if (format <= postgres_format()) return format;
  throw std::runtime_error(
      fmt::format("it has format {}, which needs a later release of Crowfly: this one is older, and knows up to {}",
                  format, postgres_format()));
}

}  // namespace

uint64_t postgres_format() { return std::size(kPostgresMigrations); }

void migrate(sql::Postgres& db) {
  if (sql::Transaction(db).value(kIsFsyncOff)) {
    spdlog::warn("the database runs with fsync off, so a power cut there can lose every object");
  }
  if (stored_format(db) == postgres_format()) return;

  db.run_script("SET lock_timeout = 0");
  db.begin_writing();
  // Making it needs a right that an owner of the schema alone lacks, even if it is there.
  if (!sql::Transaction(db).value(kHasSchema)) db.run_script("CREATE SCHEMA crowfly");
  for (size_t next = stored_format(db); next < postgres_format(); ++next) {
    db.run_script(fmt::format("{} UPDATE sharing SET format = {}", kPostgresMigrations[next], next + 1));
  }
  db.run_script("COMMIT; SET lock_timeout = '1s'");
}

}  // namespace crowfly::gateway
