#pragma once

#include <filesystem>

#include "gateway/catalog/db/sqlite/sqlite.h"

namespace crowfly::gateway {

// Replaces a catalog of an earlier format with an upgraded copy, and keeps the old file as FILE.format-N. Nothing may
// have it open. Throws std::runtime_error.
void upgrade(const std::filesystem::path& file);

// Applies the migrations that a new database, or a copy, lacks.
void migrate(sql::Sqlite& db);

}  // namespace crowfly::gateway
