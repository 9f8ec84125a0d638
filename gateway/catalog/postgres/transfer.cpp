#include "gateway/catalog/postgres/transfer.h"

#include <fmt/format.h>

#include <deque>

#include "gateway/catalog/migrations.h"
#include "gateway/catalog/postgres/dialect.h"
#include "gateway/catalog/postgres/migrations.h"
#include "gateway/catalog/postgres/url.h"
#include "gateway/catalog/steps.h"
#include "gateway/catalog/verify.h"

namespace crowfly::gateway {
namespace {

using Kind = sql::Value::Kind;

constexpr std::chrono::seconds kTrialPatience{15};
constexpr std::chrono::minutes kImportPatience{10};  // For one statement, or one step of a table's copy.

struct Table {
  std::string name;
  std::string columns;
  std::vector<Kind> kinds;
  std::string select;
  std::string insert;

  void read(const sql::Query& row, std::vector<sql::Value>& values) const {
    values.clear();
    for (int column = 0; column < std::ssize(kinds); ++column) {
      if (row.is_null(column)) {
        values.emplace_back();
      } else if (kinds[column] == Kind::integer) {
        values.push_back({Kind::integer, row.number<int64_t>(column)});
      } else {
        values.push_back({kinds[column], 0, row.view(column)});
      }
    }
  }
};

// Inserting into the others changes the last two.
std::deque<Table> tables_of(sql::Sqlite& db) {
  std::deque<Table> tables;
  for (auto row = db.query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_stat%' "
                           "ORDER BY name IN ('cluster', 'sqlite_sequence'), name");
       row.next();) {
    Table& table = tables.emplace_back(Table{row.string(0)});
    std::vector<std::string> columns;
    for (auto column = db.query("SELECT name, type FROM pragma_table_info(?)", table.name); column.next();) {
      columns.push_back(column.string(0));
      const bool is_number = column.view(1) == "INTEGER" || column.view(0) == "seq";  // sqlite_sequence has no types.
      table.kinds.push_back(is_number ? Kind::integer : column.view(1) == "BLOB" ? Kind::bytes : Kind::text);
    }
    table.columns = fmt::format("{}", fmt::join(columns, ", "));
    table.select = fmt::format("SELECT {} FROM {}", table.columns, table.name);
    table.insert = fmt::format("INSERT INTO {} ({}) VALUES ({})", table.name, table.columns,
                               fmt::join(std::vector(columns.size(), '?'), ", "));
  }
  return tables;
}

// The count of its rows, and a sum of their hashes, which their order does not change.
std::pair<uint64_t, uint64_t> digest_of(sql::Connection& db, const Table& table) {
  std::pair<uint64_t, uint64_t> digest;
  std::vector<sql::Value> values;
  for (auto row = db.scan(table.select.c_str()); row.next(); ++digest.first) {
    table.read(row, values);
    std::string text;
    for (const auto& [kind, integer, string] : values)
      text += fmt::format("{} {} {} {}", kind == Kind::null, integer, string.size(), string);
    digest.second += std::hash<std::string>()(text);
  }
  return digest;
}

void require_unused(sql::Postgres& db) {
  if (steps::cluster(db).is_unstarted && steps::live_gateways(db) == 0) return;
  throw std::runtime_error("the database already holds a catalog, or a gateway is starting on it. Give an empty one");
}

void require_sound(sql::Sqlite& db) try {
  verify_file(db, {});
  verify_rules(db, {});
} catch (const CatalogDamaged& found) {
  throw std::runtime_error("the catalog fails its check: " + found.cause);
}

}  // namespace

void export_catalog(sql::Postgres& from, const std::filesystem::path& to, const std::stop_token& stop) {
  sql::Sqlite copy(to, sql::Sqlite::Role::writer);
  copy.run_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  migrate(copy);
  const std::deque<Table> tables = tables_of(copy);
  copy.run("BEGIN");
  std::vector<sql::Value> values;
  for (const Table& table : tables) {
    copy.run_script("DELETE FROM " + table.name);
    for (auto row = from.scan(table.select.c_str()); row.next();) {
      if (stop.stop_requested()) throw Error(Code::service_unavailable, "The copy of the catalog was cut short.");
      table.read(row, values);
      try {
        copy.send(table.insert.c_str(), values);
      } catch (const Error&) {
        if (!copy.broke_a_constraint()) throw;
        throw CatalogDamaged(CatalogDamaged::Place::postgres,
                             "the table " + table.name + " has rows that contradict each other");
      }
    }
  }
  copy.run("COMMIT");
}

void prepare_for_import(const std::string& url) try {
  sql::Postgres db(url, kTrialPatience);
  migrate(db);
  db.begin_writing(/*may_presume=*/false);
  require_unused(db);
  db.run_script("UPDATE sharing SET labeller = 0; COMMIT");  // Which waits for any synchronous standby.
} catch (const sql::Away& away) {
  throw std::runtime_error(away.cause);
}

MovedCatalog import_catalog(const std::filesystem::path& from, const std::string& url) try {
  sql::Sqlite source(from, sql::Sqlite::Role::reader);
  source.run("BEGIN");
  const std::deque<Table> tables = tables_of(source);
  sql::Postgres db(url, kImportPatience);
  migrate(db);
  db.begin_writing(/*may_presume=*/false);
  require_unused(db);
  require_sound(source);  // Which is much quicker to ask than its copy.
  // This lock keeps out even readers, so no gateway can start on half a catalog.
  db.run_script(
      "SET statement_timeout = 0; LOCK sharing; TRUNCATE gateways, arenas; UPDATE sharing SET instance = DEFAULT, "
      "labeller = 0");

  MovedCatalog moved{sql::describe_database(url)};
  for (const Table& table : tables) {
    db.run_script(sql::for_postgres("TRUNCATE " + table.name));
    auto row = source.query(table.select.c_str());
    db.link().copy_in(
        sql::for_postgres(fmt::format("COPY {} ({}) FROM STDIN (FORMAT binary)", table.name, table.columns)),
        [&](std::vector<sql::Value>& values) {
          if (!row.next()) return false;
          table.read(row, values);
          return true;
        });
    db.run_script(sql::for_postgres("ANALYZE " + table.name));
  }
  for (const Table& table : tables) {
    const auto digest = digest_of(source, table);
    if (digest != digest_of(db, table))
      throw std::runtime_error("the table " + table.name + " did not read back as it was written");
    moved.rows += digest.first;
  }
  moved.objects = db.number("SELECT sum(objects) FROM buckets");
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
