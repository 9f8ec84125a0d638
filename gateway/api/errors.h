#pragma once

#include <exception>
#include <string>

#include "gateway/error.h"
#include "http/exchange.h"

namespace crowfly::gateway::api {

// What a client is told of any layer's exception.
Error to_error(const std::exception_ptr& exception);

http::Response error_response(const Error& error, const std::string& resource, const std::string& request_id);

}  // namespace crowfly::gateway::api
