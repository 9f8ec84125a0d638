#include "gateway/catalog/postgres/migrations.h"

#include <spdlog/spdlog.h>

namespace crowfly::gateway {
namespace {

constexpr const char* kMigrations[] = {
#include "postgres_migrations.inc"
};

uint64_t stored_format(sql::Postgres& db) {
  // Asked of the system's tables, since a lookup by name may be answered from before the lock was had.
  auto tables = db.query(
      "SELECT count(*), count(*) FILTER (WHERE relname = 'sharing') FROM pg_class c "
      "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'crowfly'");
  tables.next();
  if (tables.number(0) == 0) return 0;
  if (tables.number(1) == 0) throw std::runtime_error("its schema crowfly holds tables, but not a Crowfly catalog");
  const uint64_t format = db.number("SELECT format FROM crowfly.sharing");
  if (format <= postgres_format()) return format;
  throw std::runtime_error(
      fmt::format("it has format {}, which needs a later release of Crowfly: this one is older, and knows up to {}",
                  format, postgres_format()));
}

}  // namespace

uint64_t postgres_format() { return std::size(kMigrations); }

void migrate(sql::Postgres& db) {
  if (db.number("SELECT current_setting('fsync') = 'off'") != 0) {
    spdlog::warn("the database runs with fsync off, so a power cut there can lose every object");
  }
  if (stored_format(db) == postgres_format()) return;

  db.run_script("SET lock_timeout = 0");
  db.begin_writing(/*may_presume=*/false);
  // Making it needs a right that an owner of the schema alone lacks, even if it is there.
  if (db.number("SELECT count(*) FROM pg_namespace WHERE nspname = 'crowfly'") == 0)
    db.run_script("CREATE SCHEMA crowfly");
  for (size_t next = stored_format(db); next < postgres_format(); ++next) {
    db.run_script(fmt::format("{} UPDATE sharing SET format = {}", kMigrations[next], next + 1));
  }
  db.run_script("COMMIT; SET lock_timeout = '1s'");
}

}  // namespace crowfly::gateway
