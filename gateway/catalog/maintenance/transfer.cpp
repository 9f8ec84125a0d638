#include "gateway/catalog/maintenance/transfer.h"

#include <fmt/format.h>

#include "gateway/catalog/db/postgres/migrations.h"
#include "gateway/catalog/db/postgres/url.h"
#include "gateway/catalog/db/sqlite/migrations.h"
#include "gateway/catalog/maintenance/verify.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr std::chrono::seconds kTrialPatience{15};
constexpr std::chrono::minutes kImportPatience{10};  // For one statement, or one step of a table's copy.

sql::Statement scan_of(const sql::AnyTable& table) { return {sql::Statement::Use::scan, {table}, table.select(), {}}; }

// The count of its rows, and a sum of their hashes, which their order does not change.
std::pair<uint64_t, uint64_t> digest_of(sql::Connection& db, const sql::AnyTable& table) {
  std::pair<uint64_t, uint64_t> digest;
  for (const sql::OpenRows rows = db.open(scan_of(table), {}); rows->next(); ++digest.first) {
    std::string text;
    for (const sql::OwnedValues row = rows->values(table.kinds);
         const auto [kind, integer, string] : sql::Values(row)) {
      text += fmt::format("{} {} {} {}", kind == sql::Value::Kind::null, integer, string.size(), string);
    }
    digest.second += std::hash<std::string>()(text);
  }
  return digest;
}

void require_unused(sql::Postgres& connection) {
  sql::Transaction db(connection);
  if (steps::cluster(db).is_unstarted && steps::live_gateways(db) == 0) return;
  throw std::runtime_error(
      "the database already holds a catalog, or a gateway is starting on it. Give an empty one, or leave out --restore "
      "if you meant to start with that catalog");
}

void require_sound(sql::Sqlite& file) try {
  sql::Transaction db(file);
  if (const std::string fault = file.find_corruption({}); !fault.empty()) throw db.damage(fault);
  verify_rows(db, {});
  verify_rules(db, {});
} catch (const CatalogDamaged& found) {
  throw std::runtime_error("the catalog fails its check: " + found.cause);
}

const sql::Select<uint64_t()> kCountObjects{{kBuckets}, "SELECT sum(objects) FROM buckets"};

}  // namespace

void export_catalog(sql::Postgres& from, const std::filesystem::path& to, const std::stop_token& stop) {
  sql::Sqlite copy(to, sql::Sqlite::Role::writer);
  copy.run_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  migrate(copy);
  copy.begin_writing();
  for (const sql::AnyTable* table : kAllTables) {
    copy.run_script("DELETE FROM " + table->name);
    for (const sql::OpenRows rows = from.open(scan_of(*table), {}); rows->next();) {
      if (stop.stop_requested()) throw Error(Code::service_unavailable, "The copy of the catalog was cut short.");
      try {
        copy.send(table->insert, rows->values(table->kinds));
      } catch (const Error&) {
        if (!copy.broke_a_constraint()) throw;
        throw CatalogDamaged(CatalogDamaged::Place::postgres,
                             "the table " + table->name + " has rows that contradict each other");
      }
    }
  }
  copy.commit();
}

void prepare_for_import(const std::string& url) try {
  sql::Postgres db(url, kTrialPatience);
  migrate(db);
  db.begin_writing();
  require_unused(db);
  db.run_script("UPDATE sharing SET labeller = 0; COMMIT");  // Which waits for any synchronous standby.
} catch (const sql::Away& away) {
  throw std::runtime_error(away.cause);
}

MovedCatalog import_catalog(const std::filesystem::path& from, const std::string& url) try {
  sql::Sqlite source(from, sql::Sqlite::Role::reader);
  source.begin_reading();
  sql::Postgres db(url, kImportPatience);
  migrate(db);
  db.begin_writing();
  require_unused(db);
  require_sound(source);  // Which is much quicker to ask than its copy.
  // This lock keeps out even readers, so no gateway can start on half a catalog.
  db.run_script(
      "SET statement_timeout = 0; LOCK sharing; TRUNCATE gateways, arenas; UPDATE sharing SET instance = DEFAULT, "
      "labeller = 0, server = 0, has_lost_commits = 0");

  MovedCatalog moved{sql::describe_database(url)};
  for (const sql::AnyTable* table : kAllTables) {
    db.run_script("TRUNCATE " + table->name);
    const sql::OpenRows rows = source.open(scan_of(*table), {});
    db.link().copy_in(
        fmt::format("COPY {} ({}) FROM STDIN (FORMAT binary)", table->name, fmt::join(table->columns, ", ")),
        [&](sql::OwnedValues& values) {
          if (!rows->next()) return false;
          values = rows->values(table->kinds);
          return true;
        });
    db.run_script("ANALYZE " + table->name);
  }
  for (const sql::AnyTable* table : kAllTables) {
    const auto digest = digest_of(source, *table);
    if (digest != digest_of(db, *table)) {
      throw std::runtime_error("the table " + table->name + " did not read back as it was written");
    }
    moved.rows += digest.first;
  }
  moved.objects = sql::Transaction(db).value(kCountObjects);
  try {
    db.run_script("COMMIT");
  } catch (const sql::Away& away) {
    throw ImportInDoubt("the database may or may not have taken the catalog (" + away.cause + ")");
  }
  return moved;
} catch (const sql::Away& away) {
  throw std::runtime_error(away.cause);
}

}  // namespace crowfly::gateway
