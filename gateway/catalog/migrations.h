#pragma once

#include <filesystem>

#include "gateway/catalog/sqlite.h"

namespace crowfly::gateway {

// Brings a catalog to this release's format, having first copied it to FILE.format-N. Throws std::runtime_error.
void migrate(sql::Sqlite& db, const std::filesystem::path& file);

}  // namespace crowfly::gateway
