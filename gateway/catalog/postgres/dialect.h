#pragma once

#include <string>
#include <string_view>

namespace crowfly::gateway::sql {

// The catalog's statements are written for SQLite, in the part of its SQL that PostgreSQL shares, and with these few
// things besides: ? and ?N, x'', INDEXED BY, CROSS JOIN with ON, and sqlite_sequence. The schema has iif(), and max()
// and min() of two numbers.
std::string for_postgres(std::string_view text);

}  // namespace crowfly::gateway::sql
