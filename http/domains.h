#pragma once

// The gateway's own host names, beneath which a bucket has one too.

#include <string>
#include <string_view>
#include <vector>

namespace crowfly::http {

// In lower case, and without a last dot. Throws std::invalid_argument unless it is a host's name.
std::string parse_domain(std::string_view text);

// What a Host header has before the longest of the domains that it lies in. Empty if it is that domain, or in none.
std::string subdomain_in(std::string_view host, const std::vector<std::string>& domains);

}  // namespace crowfly::http
