#pragma once

// The checks that read a whole catalog, in the caller's transaction. Each throws CatalogDamaged at the first fault, or
// Error if it is stopped.

#include <stop_token>

#include "gateway/catalog/db/transaction.h"

namespace crowfly::gateway {

// What the database cannot see for itself: rows that have gone, and values that have lost their ends.
void verify_rows(sql::Transaction& db, const std::stop_token& stop);

// The rules of space and references, which steps::check() has.
void verify_rules(sql::Transaction& db, const std::stop_token& stop);

}  // namespace crowfly::gateway
