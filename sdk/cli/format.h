#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "crowfly/requests.h"

namespace crowfly::cli {

// With a backslash escape for whatever a terminal would act on, and for the backslash itself.
std::string printable(std::string_view text);

std::string size_text(uint64_t bytes);  // "1.5 GiB"
std::string iso_time(Time time);
std::string local_time(Time time);
std::string route_text(const Route& route);

// Lines with their columns aligned; a column of numbers is set to the right. The first row has the headings.
std::vector<std::string> table(const std::vector<std::vector<std::string>>& rows);

}  // namespace crowfly::cli
