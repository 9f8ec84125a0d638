#pragma once

// Whole catalogs, between SQLite's files and PostgreSQL. The calls block, and throw std::runtime_error.

#include <filesystem>
#include <stop_token>

#include "crowfly/admin.h"
#include "gateway/catalog/db/postgres/postgres.h"

namespace crowfly::gateway {

// The transaction's snapshot, into a new file that is not synced.
void export_catalog(sql::Postgres& from, const std::filesystem::path& to, const std::stop_token& stop);

// Refuses now, and quickly, a database that import_catalog() would refuse, or wait for.
void prepare_for_import(const std::string& url);

class ImportInDoubt : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Into a database from which no gateway has served. It commits only if the file passes the catalog's check, and
// every row reads back the same. Requires that nothing writes to the file.
MovedCatalog import_catalog(const std::filesystem::path& from, const std::string& url);

}  // namespace crowfly::gateway
