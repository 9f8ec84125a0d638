#pragma once

#include <optional>
#include <span>

#include "gateway/http/connection.h"

namespace crowfly::gateway::http {

// Which of a full server's connections gives its seat to a newcomer whose request has been let in, if any does.
std::optional<size_t> who_gives_way(std::span<const Connection::Conduct> seated, const Connection::Conduct& newcomer);

}  // namespace crowfly::gateway::http
