#pragma once

#include <set>
#include <string>
#include <string_view>

#include "gateway/catalog/connection.h"

namespace crowfly::gateway::sql {

// The catalog's statements are written for SQLite, in the part of its SQL that PostgreSQL shares, and with these few
// things besides: ? and ?N, x'', INDEXED BY, CROSS JOIN with ON, and sqlite_sequence. The schema has iif(), and max()
// and min() of two numbers.
std::string for_postgres(std::string_view text);

// Makes of such a translation one that takes an array for each value, and does what it would for each place in them, in
// order. A SELECT's rows gain a last column: their place, from 1. Besides those it knows only `DELETE FROM t WHERE`,
// and an INSERT whose VALUES have no brackets within.
std::string for_many(std::string_view translated, Values like);

std::set<std::string> words_in(std::string_view text);  // Among them are the tables that it reads or writes.
std::string table_written_by(std::string_view text);    // Empty if there is none.

}  // namespace crowfly::gateway::sql
