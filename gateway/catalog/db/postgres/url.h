#pragma once

#include <string>

namespace crowfly::gateway::sql {

// A database's URL without its password. Throws std::runtime_error if it is no such URL, or if libpq might take part
// of a password for something else, which its errors would then show.
std::string describe_database(const std::string& url);

}  // namespace crowfly::gateway::sql
