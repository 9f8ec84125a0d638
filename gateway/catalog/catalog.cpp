// Opening a catalog, and moving it.

#include "gateway/catalog/catalog.h"

#include "gateway/catalog/db/postgres/postgres_database.h"
#include "gateway/catalog/db/postgres/url.h"
#include "gateway/catalog/db/sqlite/log_file.h"
#include "gateway/catalog/db/sqlite/sqlite_database.h"
#include "gateway/catalog/maintenance/transfer.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

constexpr Database::Recorder kRecorder{steps::prefetch_for_record, steps::record_changes, steps::current_term,
                                       steps::has_record};

}  // namespace

Catalog::Catalog(const std::filesystem::path& file, size_t reader_threads) try
    : database_(std::make_unique<SqliteDatabase>(file, reader_threads, kRecorder)) {
} catch (const CatalogDamaged&) {
  throw;
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot open the catalog " + file.string() + ": " + error.what());
}

Catalog::Catalog(const DatabaseUrl& url, size_t reader_threads) try
    : database_(std::make_unique<PostgresDatabase>(url.text, reader_threads, kRecorder, export_catalog)) {
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot open the catalog " + sql::describe_database(url.text) + ": " + error.what());
}

Catalog::~Catalog() = default;

bool Catalog::has_failed_to_sync() const { return database_->has_failed_to_sync(); }

std::string Catalog::damage() const { return database_->damage(); }

bool Catalog::has_damaged_rights() const { return database_->has_damaged_rights(); }

std::string Catalog::reason_to_stop() const { return database_->has_halted() ? database_->reason_for_pause() : ""; }

std::string Catalog::remedy_if_stale() const {
  return database_->tracker() != nullptr
             ? "Bring back the current database; if it is lost, give an empty one, and --restore pool"
             : "Start with the current data folder, or with --catalog if it was moved. If it is lost, move catalog.db* "
               "away, and start once with --restore pool";
}

bool Catalog::has_successors() const { return database_->tracker() != nullptr; }

void Catalog::copy_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  require_whole_log(from);
  sql::Sqlite(from, sql::Sqlite::Role::foreign_reader).copy_to(to, {});
}

void Catalog::copy_file(const std::filesystem::path& from, const DatabaseUrl& to) { import_catalog(from, to.text); }

MovedCatalog Catalog::move_to(const DatabaseUrl& url) {
  const std::unique_lock lock(moving_, std::try_to_lock);
  if (database_->tracker() != nullptr) throw std::runtime_error("it is in PostgreSQL already");
  if (!lock || database_->has_halted()) throw std::runtime_error("it is being moved already");
  auto& local = dynamic_cast<SqliteDatabase&>(*database_);
  prepare_for_import(url.text);

  local.pause(Database::Pause::writes, "the catalog is being moved");
  try {
    local.wait_for_writer();
    MovedCatalog moved = import_catalog(local.file(), url.text);
    local.pause(Database::Pause::all, "the catalog has moved to PostgreSQL");
    return moved;
  } catch (const ImportInDoubt& doubt) {
    // Whichever catalog a gateway next starts on raises the epoch, which makes the other stale.
    local.pause(Database::Pause::all,
                doubt.what() + std::string(". Start with --catalog; or without it, if that is refused"));
    throw Error(Code::internal_error, "The gateway is stopping, because " + local.reason_for_pause() + ".");
  } catch (...) {
    local.pause(Database::Pause::none);
    throw;
  }
}

}  // namespace crowfly::gateway
