#pragma once

#include "gateway/catalog/db/postgres/postgres.h"

namespace crowfly::gateway {

uint64_t postgres_format();  // This release's.

// Makes the catalog, or brings it to this release's format. Any number of gateways may do so at once. Throws
// std::runtime_error.
void migrate(sql::Postgres& db);

}  // namespace crowfly::gateway
