#pragma once

#include <exception>
#include <string>

#include "gateway/error.h"
#include "http/xml_response.h"

namespace crowfly::gateway::api {

// What a client is told of any layer's exception.
Error to_error(const std::exception_ptr& exception);

using http::error_response;

}  // namespace crowfly::gateway::api
