#pragma once

// A bucket's CORS configuration, and what it says to a browser.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gateway/error.h"

namespace crowfly::gateway::api {

struct CorsRule {
  std::optional<std::string> id;
  std::vector<std::string> origins;  // Each of these and of `headers` may hold one *.
  std::vector<std::string> methods;
  std::vector<std::string> headers;
  std::vector<std::string> exposed_headers;
  std::optional<uint64_t> max_age_s;
};

struct CorsRequest {
  std::string_view origin;
  std::string_view method;
  std::string_view headers;  // With commas between.
};

std::vector<CorsRule> parse_cors_rules(const std::string& xml);  // Throws Error.
std::string render_cors_rules(const std::vector<CorsRule>& rules);

// The Access-Control-* headers of the first rule that allows it. None, if no rule does.
Fields cors_headers(const std::vector<CorsRule>& rules, const CorsRequest& request);

}  // namespace crowfly::gateway::api
