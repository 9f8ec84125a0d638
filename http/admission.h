#pragma once

#include <optional>
#include <span>

#include "http/connection.h"

namespace crowfly::http {

// Which of a full server's connections gives its slot to a newcomer whose request has been let in, if any does.
std::optional<size_t> connection_to_evict(std::span<const Connection::Conduct> admitted,
                                          const Connection::Conduct& newcomer);

}  // namespace crowfly::http
