#pragma once

#include <stop_token>

#include "gateway/catalog/db/postgres/postgres.h"

namespace crowfly::gateway {

// Reads every table, in the caller's transaction, and compares it with its unique indexes and with the digest that its
// triggers keep. Throws CatalogDamaged, or Error if it is stopped.
void verify_tables(sql::Postgres& db, const std::stop_token& stop);

}  // namespace crowfly::gateway
