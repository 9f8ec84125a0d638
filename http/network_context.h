#pragma once

#include <boost/asio/io_context.hpp>

namespace crowfly::http {

boost::asio::io_context& network_context();  // Of the calling thread, which must be a network thread.

}  // namespace crowfly::http
